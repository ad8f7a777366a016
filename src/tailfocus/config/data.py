"""The `data` group: a source, then the split."""

import json
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tailfocus.config.instantiate import build, call, check_type
from tailfocus.config.settings import Config
from tailfocus.data.sets import Splits
from tailfocus.data.split import Splitter, warn_of_weak_splits
from tailfocus.errors import BadInput

SPLIT_KEYS = [field.name for field in fields(Splitter)]
SHARED_KEYS = (*SPLIT_KEYS, "size", "batch_size", "flip")  # the other keys are the source's own
MIN_SIDE, MAX_SIDE = 8, 1024
DEFAULT_FILE_SIDE = 64


class LoadedData(NamedTuple):
    """The splits, and a fingerprint of the source before it was split."""

    splits: Splits
    source_fingerprint: str


def network_size(data: Config, shape: tuple[int, ...]) -> tuple[int, int]:
    """The height and width that the network sees: `data.size`, or else those of the stored images' `shape`."""
    side = data["size"]
    check_type("data.size", side, int | None)
    if side is None:
        height, width = shape[:2]
        if min(height, width) < MIN_SIDE:
            raise BadInput(f"the images are {height} x {width}; enlarge them with data.size={MIN_SIDE}")
        return height, width
    if not MIN_SIDE <= side <= MAX_SIDE:
        raise BadInput(f"data.size must be from {MIN_SIDE} to {MAX_SIDE}, not {side}")
    return side, side


def load_source(data: Config, shape: tuple[int, ...] | None = None) -> Splits:
    """The data as it lies on disk. Image files are decoded to `shape`, by default in colour at `data.size`."""
    if shape is None:
        shape = (*network_size(data, (DEFAULT_FILE_SIDE, DEFAULT_FILE_SIDE)), 3)
    source_keys = {key: value for key, value in data.items() if key not in SHARED_KEYS}
    return build("data", source_keys, shape=shape)


def make_splitter(data: Config) -> Splitter:
    """What holds images out and cuts the tail."""
    return call("data", Splitter, {key: data[key] for key in SPLIT_KEYS})


def load_data(data: Config, sweep: Path | None = None) -> LoadedData:
    """Read and split the data. The jobs of a `sweep` that run in one process share it."""
    if sweep is not None:
        return _shared(json.dumps(data), sweep)
    splitter = make_splitter(data)  # first, so that a bad setting is refused before a download
    source = load_source(data)
    splits = splitter(source)
    warn_of_weak_splits(splits)
    return LoadedData(splits, source.fingerprint())


@lru_cache(maxsize=1)
def _shared(data_as_json: str, sweep: Path) -> LoadedData:
    return load_data(json.loads(data_as_json))
