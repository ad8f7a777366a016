"""The `data` group: a source, then the split."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache

from tailfocus.build.calls import call, check_type, make
from tailfocus.data.sets import Splits
from tailfocus.data.split import Splitter, warn_of_weak_splits
from tailfocus.config.settings import Config

SPLIT_KEYS = [field.name for field in fields(Splitter)]
MIN_SIDE, MAX_SIDE = 8, 1024


def load_source(config: Config, shape: tuple[int, ...] | None = None) -> Splits:
    """The data as it lies on disk. Image files are decoded to `shape`, by default `data.size` squared."""
    data = config["data"]
    check_type("data.size", data["size"], int | None)
    if data["size"] is not None and not MIN_SIDE <= data["size"] <= MAX_SIDE:
        raise ValueError(f"data.size must be from {MIN_SIDE} to {MAX_SIDE}, not {data['size']}")
    own = {key: value for key, value in data.items() if key not in (*SPLIT_KEYS, "size", "batch_size", "flip")}
    return make("data", own, shape=shape or (data["size"] or 64, data["size"] or 64, 3))


def make_splitter(config: Config) -> Callable[[Splits], Splits]:
    return call("data", Splitter, {key: config["data"][key] for key in SPLIT_KEYS})


def load_splits(config: Config, scope: str) -> tuple[Splits, dict[str, str]]:
    """The splits, and fingerprints of them and of their source. The jobs of one `scope`, a sweep, share them."""
    return _splits(json.dumps({"data": config["data"]}), scope)


@lru_cache(maxsize=1)
def _splits(text: str, scope: str) -> tuple[Splits, dict[str, str]]:
    config = json.loads(text)
    split, everything = make_splitter(config), load_source(config)
    data = split(everything)
    warn_of_weak_splits(data)
    return data, {"source": everything.fingerprint(), "splits": data.fingerprint()}
