"""Segmentation masks among the photos. Trained on, they give the label away."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

MASK_WORD = r"(?:masks?|seg|segmentations?|gt|ground_?truth|labels?|annotations?)"
MASK_ENDING = re.compile(rf"(.+?)([_. -]{MASK_WORD})(?:_\d+)?", re.IGNORECASE)
MASK_FOLDER = re.compile(MASK_WORD, re.IGNORECASE)


class Pairs(NamedTuple):
    """Files that look like a photo and its mask, and the override that would leave the masks out."""

    examples: list[str]
    override: str


def find_masks(paths: Sequence[str]) -> Pairs | None:
    """Look among the images of one class for X.png beside X.jpg, X_mask.png beside X.png, or masks/X.png."""
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[os.path.splitext(path)[0]].append(path)
    return _by_extension(by_stem) or _by_ending(by_stem) or _by_folder(by_stem)


def _by_extension(by_stem: dict[str, list[str]]) -> Pairs | None:
    shared = [paths for paths in by_stem.values() if len(paths) > 1]
    if not shared:
        return None
    extensions = [os.path.splitext(path)[1] for path in shared[0]]
    likely_photo = min(extensions, key=lambda extension: not extension.lower().startswith(".jp"))  # no mask is a JPEG
    return Pairs([" and ".join(paths) for paths in shared], f"data.include='*{likely_photo}'")


def _by_ending(by_stem: dict[str, list[str]]) -> Pairs | None:
    matches = [MASK_ENDING.fullmatch(stem) for stem in by_stem]
    masks = [match for match in matches if match and match[1] in by_stem]
    if not masks:
        return None
    examples = [f"{by_stem[mask[1]][0]} and {by_stem[mask[0]][0]}" for mask in masks]
    return Pairs(examples, f"""'data.include="!*{masks[0][2]}*"'""")


def _by_folder(by_stem: dict[str, list[str]]) -> Pairs | None:
    photos = {}
    masks = []
    for stem, (path, *_) in by_stem.items():
        folder, name = os.path.split(stem)
        if MASK_FOLDER.fullmatch(os.path.basename(folder)):
            masks.append((name, path, os.path.basename(folder)))
        else:
            photos[name] = path
    paired = [(photos[name], path, folder) for name, path, folder in masks if name in photos]
    if not paired:
        return None
    _, _, folder = paired[0]
    return Pairs([f"{photo} and {mask}" for photo, mask, _ in paired], f"""'data.include="!*/{folder}/*"'""")
