"""One folder a class, either directly in the root or under train, val and test."""

import os
from collections import defaultdict
from dataclasses import replace

from tailfocus.data.files import SPLITS, Entry, load_files
from tailfocus.data.formats import is_image
from tailfocus.data.labels import ClassNames, class_name
from tailfocus.data.listing import Filter, Include, is_folder, list_files, notes_on_others, relative, visible
from tailfocus.data.masks import find_masks
from tailfocus.data.sets import Splits, listed
from tailfocus.errors import BadInput

LAYOUTS = ("auto", "classes", "splits")


def folder(
    root: str,
    shape: tuple[int, ...],
    skip_unreadable: bool = False,
    include: Include = None,
    layout: str = "auto",
    white: int | None = None,
    drop_classes: ClassNames = (),
) -> Splits:
    """The images below a folder, labelled by the names of its folders.

    Args:
        root: the folder.
        shape: height, width and channels to decode to.
        skip_unreadable: leave broken files out and name them, where they would stop the run.
        include: patterns such as "*.jpg" that the files must match.
        layout: whether the folders in `root` are "classes" or "splits". "auto" refuses where that is unclear.
        white: the 16-bit value that becomes 255. None finds one.
        drop_classes: classes whose files aren't read, since `Splitter` is going to leave them out.
    """
    if layout not in LAYOUTS:
        raise BadInput(f"data.layout must be auto, classes or splits, not {layout!r}")
    if not os.path.isdir(root):
        raise BadInput(f"data.root must be a folder with one folder a class; there is no folder {root}")

    found, others = _everything_in(root)
    wanted = Filter(include, root)
    paths = [path for path in found if wanted.admits(path)]
    notes = wanted.notes(len(found), len(paths))
    notes += notes_on_others([path for path in others if wanted.admits(path) or not os.path.exists(path)])

    # For each image, the names of the folders that lead to it from the root.
    folders = {path: relative(path, root).split("/")[:-1] for path in paths}
    if layout == "auto":
        layout = _guess_layout(root, list(folders.values()))
    entries = _by_split(root, folders) if layout == "splits" else _by_class(folders)
    notes += _notes_on_left_out(root, paths, entries, layout)

    _check_one_class_a_folder(entries)
    _check_splits_share_classes(root, entries)
    notes += _check_for_masks(entries, settled=bool(wanted.patterns))
    data = load_files(entries, root, shape, skip_unreadable, white, drop_classes)
    return replace(data, notes=(*notes, *data.notes), stable=True)


def _everything_in(root: str) -> tuple[list[str], list[str]]:
    """The images, and the other files."""
    images = []
    others = []
    for entry in visible(root):
        if is_folder(entry):
            listing = list_files(entry.path, stay_below=root)
            images += listing.images
            others += listing.others
        elif is_image(entry.name):
            images.append(entry.path)
        else:
            others.append(entry.path)
    return images, others


def _guess_layout(root: str, folders: list[list[str]]) -> str:
    tops = {names[0] for names in folders if names}
    named = {top for top in tops if top.lower() in SPLITS}
    with_classes = {names[0] for names in folders if len(names) > 1 and names[0] in named}
    if not with_classes:
        if len(tops) > 1 and named == tops:
            raise BadInput(f"the splits in {root} need one folder a class; if a table has the labels, use data=csv")
        return "classes"  # a folder "train" with no folders in it is a class, as in a set of vehicles
    if len(with_classes) == 1 and named != tops:
        raise BadInput(
            f"in {root}, {with_classes.pop()!r} may be a split, or a class like {listed(sorted(tops - named))}; "
            "pass data.layout=classes, or data.layout=splits to leave those out"
        )
    return "splits"


def _by_class(folders: dict[str, list[str]]) -> list[Entry]:
    return [Entry(path, class_name(names[0]), "train") for path, names in folders.items() if names]


def _by_split(root: str, folders: dict[str, list[str]]) -> list[Entry]:
    inside = {path: names for path, names in folders.items() if len(names) > 1 and names[0].lower() in SPLITS}
    tops = sorted({names[0] for names in inside.values()})
    if len({SPLITS[top.lower()] for top in tops}) < len(tops):
        raise BadInput(f"two of these folders in {root} name the same split; merge them: {listed(tops)}")
    return [Entry(path, class_name(names[1]), SPLITS[names[0].lower()]) for path, names in inside.items()]


def _notes_on_left_out(root: str, paths: list[str], entries: list[Entry], layout: str) -> list[str]:
    """Images in no class folder, and folders that stand where a class does but give no image."""
    used = {entry.path for entry in entries}
    loose = [path for path in paths if path not in used]
    parents = [root]
    if layout == "splits":
        parents = [child.path for child in _subfolders(root) if child.name.lower() in SPLITS]
    depth = 2 if layout == "splits" else 1
    filled = {tuple(relative(path, root).split("/")[:depth]) for path in used}
    class_folders = [child.path for parent in parents for child in _subfolders(parent)]
    empty = [path for path in class_folders if tuple(relative(path, root).split("/")) not in filled]

    notes = []
    if loose:
        place = "class folder of train, val or test" if layout == "splits" else "class folder"
        notes.append(f"Images in no {place} are left out ({len(loose):,}): {listed(loose)}.")
    if empty:
        notes.append(f"Folders with no image to use are left out ({len(empty):,}): {listed(empty)}.")
    return notes


def _subfolders(path: str) -> list[os.DirEntry[str]]:
    return [entry for entry in visible(path) if is_folder(entry)]


def _check_one_class_a_folder(entries: list[Entry]) -> None:
    """Through a link, one folder can be in two classes."""
    first_seen: dict[tuple[str, str], tuple[str, str]] = {}
    for path, label, split in sorted({(os.path.dirname(each.path), each.label, each.split) for each in entries}):
        other_path, other_label = first_seen.setdefault((os.path.realpath(path), split), (path, label))
        if other_label != label:
            raise BadInput(f"{other_path} and {path} are one folder, so its class is ambiguous; remove the link")


def _check_splits_share_classes(root: str, entries: list[Entry]) -> None:
    """Tiny ImageNet has val/images/*.JPEG, where "images" is no class."""
    trained = {entry.label.strip() for entry in entries if entry.split == "train"}
    if not trained:
        return
    example_of = {entry.split: entry.path for entry in entries}
    for split in ("val", "test"):
        labels = {entry.label.strip() for entry in entries if entry.split == split}
        if labels and labels.isdisjoint(trained):
            held_out = relative(example_of[split], root).split("/")[0]
            train = relative(example_of["train"], root).split("/")[0]
            raise BadInput(
                f"{os.path.join(root, held_out)} has no class folders: it holds {listed(sorted(labels))}, and "
                f"{train} holds {listed(sorted(trained))}. Sort its images by class, list them for data=csv, or "
                f"split the training images alone with data.include='{train}/*'"
            )


def _check_for_masks(entries: list[Entry], settled: bool) -> list[str]:
    """Refuse what looks like masks. Once the user has said which files to take, only say so."""
    by_class = defaultdict(list)
    for entry in entries:
        by_class[entry.split, entry.label].append(entry.path)
    found = [pairs for pairs in map(find_masks, by_class.values()) if pairs]
    if not found:
        return []
    examples = [example for pairs in found for example in pairs.examples]
    lines = "\n  " + listed(examples, between="\n  ")
    if settled:
        return [f"These look like photos and their masks, and both are used ({len(examples):,}):{lines}"]
    raise BadInput(
        f"{len(examples):,} pairs of files look like a photo and its mask. Say which files are the photos, as with "
        f"{found[0].override}, or take all with data.include='*'{lines}"
    )
