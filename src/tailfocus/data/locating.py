"""From what a table's path column says to files: paths, bare names, or ids without an extension."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from tailfocus.data.formats import is_image
from tailfocus.data.listing import Filter, list_files, visible
from tailfocus.data.sets import listed
from tailfocus.errors import BadInput


class Located(NamedTuple):
    """The path for each cell, and notes. A cell that fits no file keeps its own path, to be reported as missing."""

    paths: dict[str, str]
    notes: list[str]


def locate(cells: Collection[str], folder: str, wanted: Filter) -> Located:
    """Find each of `cells` in `folder`: as written, or else with an image's extension added.

    Only if that finds none at all are the folders below searched, so a missing file is never replaced by a namesake.
    """
    written = {cell: os.path.normpath(os.path.join(folder, cell.replace("\\", "/"))) for cell in cells}
    find = _in_place()
    candidates = {cell: find(path) for cell, path in written.items()}
    searched = not any(candidates.values())
    if searched:
        find = _anywhere_below(folder)
        candidates = {cell: find(cell.replace("\\", "/")) for cell in cells}
    if cells and not any(candidates.values()):
        raise BadInput(
            f"found none of the table's {len(cells):,} images in or below {os.path.abspath(folder)}; say where they "
            f"are with data.image_dir, or check data.path_column. It lists {listed(list(cells))}"
        )

    paths = {}
    ambiguous = []
    for cell, found in candidates.items():
        admitted = [path for path in found if wanted.admits(path)]
        if len(admitted) > 1:
            ambiguous.append(f"{cell}: {' or '.join(admitted[:2])}")
        paths[cell] = [*admitted, *found, written[cell]][0]
    if ambiguous:
        raise BadInput(
            f"{len(ambiguous):,} rows fit more than one file; choose a folder with data.image_dir, or a kind of file "
            "as with data.include='*.jpg'\n  " + listed(ambiguous, between="\n  ")
        )
    if not searched:
        return Located(paths, [])
    folders = sorted({os.path.dirname(paths[cell]) for cell, found in candidates.items() if found})
    return Located(paths, [f"The table's images were found by name in {listed(folders)}; data.image_dir says where."])


def _in_place() -> Callable[[str], list[str]]:
    """A function from a path to that file, or else to the images that add an extension to it."""

    @cache
    def by_stem(folder: str) -> dict[str, list[str]]:
        images = defaultdict(list)
        if os.path.isdir(folder):
            for entry in visible(folder):
                if is_image(entry.name):
                    images[os.path.splitext(entry.name)[0]].append(os.path.normpath(entry.path))
        return images

    def find(path: str) -> list[str]:
        if os.path.isfile(path):
            return [path]
        folder, name = os.path.split(path)
        return by_stem(folder or os.curdir).get(name, [])

    return find


def _anywhere_below(folder: str) -> Callable[[str], list[str]]:
    """A function from the end of a path, with or without its extension, to the images that end so."""
    by_ending = defaultdict(list)
    for path in map(os.path.normpath, list_files(folder).images):
        parts = os.path.relpath(path, folder).split(os.sep)
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            by_ending[ending].append(path)
            by_ending[os.path.splitext(ending)[0]].append(path)
    return lambda ending: by_ending.get(ending.removeprefix("./"), [])
