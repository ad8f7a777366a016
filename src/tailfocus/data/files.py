"""From a list of labelled files to `Splits`; shared by the folder and CSV sources."""

import unicodedata
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tailfocus.data.cache import UNREADABLE, cached
from tailfocus.data.images import decode_all
from tailfocus.data.sets import ImageSet, Splits, check_class_count
from tailfocus.errors import note, some

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


class Entry(NamedTuple):
    path: str
    label: str
    split: str


def class_name(typed: str) -> str:
    return unicodedata.normalize("NFC", typed)  # macOS spells accents apart from their letters


def load_files(entries: list[Entry], root: str, shape: tuple[int, ...], skip_unreadable: bool) -> Splits:
    if not entries:
        raise ValueError(f"found no labelled images in {root}")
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
            raise ValueError(f"cannot read {len(bad):,} images; mend them or pass data.skip_unreadable=true{listing}")
        note(f"Skipping {len(bad):,} unreadable images:{listing}")

    index = {name: number for number, name in enumerate(classes)}
    labels, splits = np.array([index[entry.label] for entry in entries]), np.array([entry.split for entry in entries])
    everything = ImageSet(decoded.store, np.arange(len(entries)), labels, decoded.digests, paths)
    return Splits(classes, {name: everything[readable & (splits == name)] for name in np.unique(splits).tolist()})
