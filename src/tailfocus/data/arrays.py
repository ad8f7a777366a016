"""An .npz file with x_train and y_train, and optionally x_val, y_val, x_test, y_test and classes."""

import zlib
from zipfile import BadZipFile

import numpy as np

from tailfocus.data.sets import ImageSet, Splits, check_class_count
from tailfocus.errors import BadInput, file_errors


def arrays(root: str) -> Splits:
    """The images and labels in the .npz file `root`. Without an array `classes`, classes are named by number."""
    content = _read(root)
    expected = {f"{axis}_{split}" for split in ("train", "val", "test") for axis in "xy"}
    found = {key for key in content if key.lower().startswith(("x_", "y_"))}
    splits = sorted({key[2:] for key in found})
    if not found or not found <= expected or len(found) != 2 * len(splits):
        raise BadInput(f"{root} must hold pairs x_train, y_train (and _val, _test); it has {', '.join(content)}")
    sets = {split: ImageSet.of(content[f"x_{split}"], content[f"y_{split}"], f"x_{split}") for split in splits}
    if "classes" in content:
        return Splits(content["classes"].astype(str).ravel().tolist(), sets)
    count = 1 + max(int(part.labels.max(initial=0)) for part in sets.values())
    check_class_count(count)
    return Splits([str(index) for index in range(count)], sets)


def _read(root: str) -> dict[str, np.ndarray]:
    with file_errors("read", root), open(root, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except (BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise BadInput(f"{root} is damaged, or not an .npz of plain arrays ({error}); write it anew") from error
