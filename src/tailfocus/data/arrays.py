"""An .npz file of images and labels, in the layouts that people publish."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np

from tailfocus.data.files import SPLITS, number_groups
from tailfocus.data.images import check_white, scaled, white_for
from tailfocus.data.labels import class_name, group_name, merge_spellings
from tailfocus.data.sets import FULL_WHITE, ImageSet, Splits, listed
from tailfocus.errors import BadInput, file_errors

ROLES = {
    "images": "x|images?|imgs?|data|inputs?|arr0",
    "labels": "y|labels?|targets?|arr1",
    "groups": "groups?",
}
MEANT_AS_A_SPLIT = re.compile(r"[xy]_.*|.*_images", re.IGNORECASE)  # such as x_dev or dev_images
CLASS_LISTS = ("classes", "class_names", "label_names", "target_names")


def arrays(root: str, white: int | None = None) -> Splits:
    """The images and labels in an .npz file, under names such as x_train and y_train, or train_images and train_labels.

    Args:
        root: the file.
        white: the value that becomes 255 in images of over 8 bits. None finds one, without looking at test images.
    """
    check_white(white)
    content = read_npz(root)
    keys = _keys_by_split(root, content)
    class_list = next((key for key in CLASS_LISTS if key in content), None)

    stored = {roles["images"]: content[roles["images"]] for roles in keys.values()}
    images, white, notes = as_pixels(stored, white)
    typed = {split: _one_label_each(roles["labels"], content[roles["labels"]]) for split, roles in keys.items()}
    names = content[class_list].astype(str).ravel().tolist() if class_list else None
    classes, labels, label_notes = _number_classes(typed, names)
    groups = _number_groups(content, keys)

    sets = {}
    for split, roles in keys.items():
        key = roles["images"]
        sets[split] = ImageSet.of(images[key], labels[split], key, groups.get(split))
    used = {class_list, *(key for roles in keys.values() for key in roles.values())}
    unused = [key for key in content if key not in used]
    if unused:
        notes.append(f"These arrays of {root} are not used: {listed(unused)}.")
    return Splits(classes, sets, (*notes, *label_notes), white)


def read_npz(root: str) -> dict[str, np.ndarray]:
    """Every array of the file. Pickled objects are refused, since loading them runs code."""
    with file_errors("read", root), open(root, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {key: np.asarray(array) for key, array in archive.items()}
        except (BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise BadInput(f"{root} is damaged, or not an .npz of plain arrays ({error}); write it anew") from error


def as_pixels(stored: Mapping[str, np.ndarray], white: int | None) -> tuple[dict[str, np.ndarray], int, list[str]]:
    """Arrays of images by key as uint8 with channels last, on one scale; that scale's white; and notes."""
    images = {key: _channels_last(key, array) for key, array in stored.items()}
    peaks = {key: _peak(key, array) for key, array in images.items() if array.dtype != np.uint8}
    # Floats run from 0 to 1 only if all of them do. Otherwise they count as whole numbers would.
    fractions = [key for key in peaks if images[key].dtype.kind in "fb"]
    if any(peaks[key] > 1.001 for key in fractions):
        fractions = []
    deep = {key: peak for key, peak in peaks.items() if key not in fractions}
    seen = [peak for key, peak in deep.items() if "test" not in key.lower()] or list(deep.values())
    if white is None:
        white = white_for(math.ceil(max(seen))) if seen else FULL_WHITE

    for key in peaks:
        top = 1 if key in fractions else white
        pixels = np.empty(images[key].shape, np.uint8)
        for start in range(0, len(pixels), 1024):  # in parts, since the floats in between are large
            pixels[start : start + 1024] = scaled(images[key][start : start + 1024], top)
        images[key] = pixels

    notes = []
    if deep and white != 255:
        notes.append(f"The images are scaled so that {white:,} is white; data.white sets another value.")
    clipped = [key for key, peak in deep.items() if peak > white]
    if clipped:
        notes.append(f"Values above {white:,} are cut to white in {listed(clipped)}.")
    return images, white, notes


def _keys_by_split(root: str, content: Mapping[str, np.ndarray]) -> dict[str, dict[str, str]]:
    """For each split, the key of each role, such as {"train": {"images": "X_train", "labels": "y_train"}}."""
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    for key in content:
        meaning = _meaning(key)
        if not meaning:
            continue
        split, role = meaning
        if role in keys[split]:
            raise BadInput(f"both {keys[split][role]} and {key} in {root} may be the {split} {role}; keep one")
        keys[split][role] = key

    paired = all("images" in roles and "labels" in roles for roles in keys.values())
    understood = {key for roles in keys.values() for key in roles.values()}
    stray = [key for key in content if key not in understood and content[key].ndim and MEANT_AS_A_SPLIT.fullmatch(key)]
    if not keys or not paired or stray:
        raise BadInput(
            f"{root} must hold pairs such as x_train and y_train, or train_images and train_labels (and the same for "
            f"val and test); it has {listed(list(content))}"
        )
    return dict(sorted(keys.items()))


def _meaning(key: str) -> tuple[str, str] | None:
    """The split and the role that a key names, in either order: "testX" gives ("test", "images")."""
    letters = re.sub(r"[\W_]", "", key.lower())
    any_split = "|".join(SPLITS)
    for role, words in ROLES.items():
        match = re.fullmatch(f"({any_split})(?:{words})|(?:{words})({any_split})?", letters)
        if match:
            return SPLITS[match[1] or match[2] or "train"], role
    return None


def _channels_last(key: str, images: np.ndarray) -> np.ndarray:
    if images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3)):
        return images
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return np.ascontiguousarray(images.transpose(0, 2, 3, 1))
    raise BadInput(f"{key} must be [N, H, W], [N, H, W, 1 or 3] or [N, 1 or 3, H, W], not {list(images.shape)}")


def _peak(key: str, images: np.ndarray) -> float:
    if images.dtype.kind not in "biuf":
        raise BadInput(f"{key} must hold numbers, not {images.dtype}")
    low = float(images.min(initial=0))
    high = float(images.max(initial=0))
    if not 0 <= low <= high <= FULL_WHITE:
        raise BadInput(f"{key} has values from {low:g} to {high:g}; scale them to run from 0 to 1, 255 or {FULL_WHITE}")
    return high


def _one_label_each(key: str, labels: np.ndarray) -> np.ndarray:
    """[N] integers or text, from [N], [N, 1] or one-hot [N, K]."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 1 and labels.dtype.kind == "U":
        return labels
    if labels.ndim == 1 and labels.dtype.kind == "S":
        return np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind in "biuf":
        if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
            return labels.argmax(1)
        if labels.ndim == 1 and np.isfinite(labels).all() and (labels % 1 == 0).all():
            return labels.astype(np.int64)
    raise BadInput(
        f"{key} must give each image one class, as integer labels, text, or one-hot rows; "
        f"it is {labels.dtype} {list(labels.shape)}"
    )


def _number_classes(
    typed: dict[str, np.ndarray], names: list[str] | None
) -> tuple[list[str], dict[str, np.ndarray], list[str]]:
    """The class names, each split's class indices, and notes. `names` is the file's own list of classes."""
    is_text = {labels.dtype.kind == "U" for labels in typed.values()}
    if len(is_text) > 1:
        raise BadInput("the labels are text in one split and numbers in another; write them alike")
    values = np.unique(np.concatenate(list(typed.values())))
    notes: list[str] = []
    if True in is_text:
        class_of, notes = merge_spellings({class_name(value) for value in values.tolist()})
        of_value = [class_of[class_name(value)] for value in values.tolist()]
        classes = names or sorted(set(of_value))
        index = {class_name(name): number for number, name in enumerate(classes)}
        unknown = [name for name in of_value if name not in index]
        if unknown:
            raise BadInput(f"these labels are not in the file's list of classes: {listed(unknown)}")
        indices = np.array([index[name] for name in of_value], np.int64)
    elif values.min(initial=0) < 0:
        raise BadInput(f"the data has label {values[0]}; remove the images without a label, or number classes from 0")
    elif names is None:
        classes = [str(value) for value in values]
        indices = np.arange(len(values))
    elif len(values) and values[0] >= 1 and values[-1] == len(names):
        classes = names
        indices = values - 1
        notes.append(f"The labels count from 1, so label 1 is {names[0]!r}.")
    else:
        classes = names
        indices = values
    return classes, {split: indices[np.searchsorted(values, labels)] for split, labels in typed.items()}, notes


def _number_groups(content: Mapping[str, np.ndarray], keys: dict[str, dict[str, str]]) -> dict[str, np.ndarray]:
    """Each split's group numbers, which mean the same in all splits. An image without an id is a group of its own."""
    ids = {split: content[roles["groups"]].astype(str).ravel() for split, roles in keys.items() if "groups" in roles}
    numbers = number_groups([group_name(typed) for each in ids.values() for typed in each.tolist()])
    if numbers is None:
        return {}
    ends = np.cumsum([len(each) for each in ids.values()])
    return dict(zip(ids, np.split(numbers, ends[:-1]), strict=True))
