"""One folder a class, either directly in the root or under train, val and test."""

import os

from tailfocus.data.files import SPLITS, Entry, class_name, load_files
from tailfocus.data.images import find_images, is_image, visible
from tailfocus.data.sets import Splits
from tailfocus.errors import BadInput, note, some


def folder(root: str, shape: tuple[int, ...], skip_unreadable: bool = False) -> Splits:
    """The images below `root`, decoded to `shape` (H, W, C). With `skip_unreadable`, broken files are left out."""
    if not os.path.isdir(root):
        raise BadInput(f"data.root must be a folder with one folder a class; there is no folder {root}")
    entries = []
    for path, split in _split_folders(root).items():
        if loose := [entry.name for entry in visible(path) if is_image(entry.name) and not entry.is_dir()]:
            note(f"Left out of {path}, since they are in no class folder: {some(loose)}.")
        empty = []
        for child in _subfolders(path):
            label = class_name(child.name)
            found = [Entry(image, label, split) for image in find_images(child.path)]
            entries += found
            if not found:
                empty.append(child.name)
        if empty:
            note(f"Left out of {path}, since they hold no images: {some(empty)}.")
    return load_files(entries, root, shape, skip_unreadable)


def _subfolders(path: str) -> list[os.DirEntry[str]]:
    return [entry for entry in visible(path) if entry.is_dir()]


def _split_folders(root: str) -> dict[str, str]:
    """Each folder of class folders, and its split."""
    children = _subfolders(root)
    named = {child.path: SPLITS[child.name.lower()] for child in children if child.name.lower() in SPLITS}
    # A folder "train" with no folders in it is a class, as in a set of vehicles.
    if not any(_subfolders(path) for path in named):
        if len(children) > 1 and len(named) == len(children):
            raise BadInput(f"the splits in {root} need one folder a class; if a table has the labels, use data=csv")
        return {root: "train"}
    if len(set(named.values())) < len(named):
        raise BadInput(f"two of these folders name the same split; merge them: {', '.join(named)}")
    if others := [child.name for child in children if child.path not in named]:
        note(f"Left out of {root}, since they are not train, val or test: {some(others)}.")
    return named
