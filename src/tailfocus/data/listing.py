"""Finding the image files below a folder, and accounting for every other file there."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tailfocus.data.formats import is_image
from tailfocus.data.sets import listed
from tailfocus.errors import BadInput, file_errors

SYSTEM_NAMES = (
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
)

Include = str | Sequence[str] | None


class Listing(NamedTuple):
    """The paths of the images below a folder, and of all else but hidden and system files."""

    images: list[str]
    others: list[str]


def list_files(folder: str, stay_below: str | None = None) -> Listing:
    """Every file below `folder`, in a fixed order. Links are followed, but not in circles.

    A link to the folder `stay_below`, or to one above it, is refused.
    """
    listing = Listing([], [])
    fence = os.path.realpath(stay_below) if stay_below else None
    for path in _walk(folder, fence, above=()):
        if is_image(path):
            listing.images.append(path)
        else:
            listing.others.append(path)
    return listing


def _walk(folder: str, fence: str | None, above: tuple[str, ...]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if fence and os.path.join(fence, "").startswith(os.path.join(real, "")):
        raise BadInput(f"the link {folder} leads up to {real}, which makes every image's class ambiguous; remove it")
    if real in above:
        return
    for entry in visible(folder):
        if is_folder(entry):
            yield from _walk(entry.path, fence, (*above, real))
        else:
            yield entry.path


def visible(folder: str) -> list[os.DirEntry[str]]:
    """What is in `folder`, by name, without hidden files and those that operating systems make."""
    with file_errors("read", folder), os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in SYSTEM_NAMES]
    return sorted(shown, key=lambda entry: entry.name)


def is_folder(entry: os.DirEntry[str]) -> bool:
    with file_errors("read", entry.path):
        return entry.is_dir()


def notes_on_others(others: Sequence[str]) -> list[str]:
    """Sentences that count and name the files of `Listing.others`."""
    dangling = [path for path in others if not os.path.exists(path)]
    unknown = [path for path in others if os.path.exists(path)]
    notes = []
    if dangling:
        notes.append(f"Links that lead nowhere were passed over ({len(dangling):,}): {listed(dangling)}.")
    if unknown:
        notes.append(f"Files in no readable image format were passed over ({len(unknown):,}): {listed(unknown)}.")
    return notes


def relative(path: str, folder: str) -> str:
    """`path` as seen from `folder`, with forward slashes. A path outside the folder stays whole."""
    return path.removeprefix(os.path.join(folder, "")).replace(os.sep, "/")


class Filter:
    """`data.include`: shell patterns on a file's name or on its path below `folder`, in any letter case.

    A file must match one of the patterns, and none of those that start with "!".
    """

    def __init__(self, include: Include, folder: str) -> None:
        if isinstance(include, str):
            include = [include]
        if not isinstance(include, Sequence | None) or not all(isinstance(each, str) for each in include or ()):
            raise BadInput(f"data.include must be a pattern such as '*.jpg', or a list of them, not {include!r}")
        self.patterns = list(include or ())
        self.folder = folder
        self.wanted = [each.lower() for each in self.patterns if not each.startswith("!")]
        self.unwanted = [each[1:].lower() for each in self.patterns if each.startswith("!")]

    def admits(self, path: str) -> bool:
        if self._matches(path, self.unwanted):
            return False
        return not self.wanted or self._matches(path, self.wanted)

    def notes(self, before: int, after: int) -> list[str]:
        """What to say of a filter that kept `after` images of `before`. One that kept none is refused."""
        if before and not after:
            raise BadInput(f"data.include={self.patterns} matches none of the {before:,} images in {self.folder}")
        if before == after:
            return []
        return [f"The setting data.include={self.patterns} leaves out {before - after:,} of {before:,} images."]

    def _matches(self, path: str, patterns: list[str]) -> bool:
        if not patterns:
            return False
        below = relative(path, self.folder).lower()
        name = os.path.basename(below)
        return any(fnmatchcase(below, pattern) or fnmatchcase(name, pattern) for pattern in patterns)
