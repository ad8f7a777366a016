"""From a list of labelled files to `Splits`; shared by the folder and CSV sources."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tailfocus.data.cache import UNREADABLE, cached
from tailfocus.data.images import decode_all
from tailfocus.data.sets import ImageSet, Splits, check_class_count
from tailfocus.errors import BadInput, note, some

# What people call the splits, and what we do.
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Entry(NamedTuple):
    """An image file, the name of its class, and its split: "train", "val" or "test"."""

    path: str
    label: str
    split: str


def class_name(typed: str) -> str:
    return unicodedata.normalize("NFC", typed)  # macOS spells accents apart from their letters


def load_files(entries: list[Entry], root: str, shape: tuple[int, ...], skip_unreadable: bool) -> Splits:
    """Decode `entries` to `shape` (H, W, C) through the cache. `root` names the data in messages and in the cache."""
    if not entries:
        raise BadInput(f"found no labelled images in {root}")
    classes = sorted({entry.label for entry in entries})
    check_class_count(len(classes))
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(repr(name))
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        note(f"These differ only in letter case, and count as different classes: {some(alike)}.")

    paths = np.array([entry.path for entry in entries], object)
    decoded = cached(paths.tolist(), shape, root)
    readable = decoded.digests != UNREADABLE
    if not readable.all():
        bad = paths[~readable]
        listing = "".join(f"\n  {path}: {why}" for path, why in zip(bad, decode_all(bad, shape), strict=True))
        if not skip_unreadable:
            raise BadInput(f"cannot read {len(bad):,} images; mend them or pass data.skip_unreadable=true{listing}")
        note(f"Skipping {len(bad):,} unreadable images:{listing}")

    index = {name: number for number, name in enumerate(classes)}
    labels = np.array([index[entry.label] for entry in entries])
    splits = np.array([entry.split for entry in entries])
    everything = ImageSet(decoded.store, np.arange(len(entries)), labels, decoded.digests, paths)
    return Splits(classes, {name: everything[readable & (splits == name)] for name in np.unique(splits).tolist()})
