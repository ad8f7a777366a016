"""Decoded images on disk: one file of all pixels, followed by a stamp and a digest for each image."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from tailfocus import atomic
from tailfocus.data.images import decode_all
from tailfocus.data.sets import digest
from tailfocus.errors import file_errors

VERSION = 1  # raise it when `decode` gives other pixels
UNREADABLE = 0  # in place of a digest


@dataclass(frozen=True)
class Decoded:
    """Pixels as uint8 [N, H, W, C], and for each image the stamp of its file and the digest of its pixels."""

    store: np.ndarray
    stamps: np.ndarray
    digests: np.ndarray


def cached(paths: Sequence[str], shape: tuple[int, ...], source: str) -> Decoded:
    """The pixels of `paths`, memory-mapped. Only new and changed files are decoded."""
    folder = Path(os.environ.get("TAILFOCUS_CACHE") or Path.home() / ".cache" / "tailfocus")
    file = folder / f"{_hash(VERSION, source, shape):016x}.images"
    stamps = np.array([_stamp(path) for path in paths], np.uint64)
    with file_errors("make the cache folder", folder):
        folder.mkdir(parents=True, exist_ok=True)
    with file_errors("use the cache in", folder), FileLock(file.with_suffix(".lock")):
        atomic.remove_partials(folder, file.name)
        old = _open(file, shape)
        if old and np.array_equal(old.stamps, stamps):
            # A read can fail for a passing reason, so a failure is never remembered.
            retried = decode_all([paths[row] for row in np.flatnonzero(old.digests == UNREADABLE).tolist()], shape)
            if all(isinstance(outcome, str) for outcome in retried):
                return old
        _write(file, paths, stamps, shape, old)
        return _map(file, shape)


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.sha1(ascii(parts).encode()).digest()[:8], "little")


def _stamp(path: str) -> int:
    try:
        status = os.stat(path)
    except OSError:
        return _hash(path)
    return _hash(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)  # `cp -p` keeps mtime, not ctime


def _map(file: Path, shape: tuple[int, ...]) -> Decoded:
    count = file.stat().st_size // (math.prod(shape) + 16)
    stamps, digests = np.fromfile(file, np.uint64, offset=count * math.prod(shape)).reshape(2, count)
    return Decoded(np.memmap(file, np.uint8, "r", shape=(count, *shape)), stamps, digests)


def _open(file: Path, shape: tuple[int, ...]) -> Decoded | None:
    with suppress(FileNotFoundError, ValueError):
        return _map(file, shape)
    return None


def _write(file: Path, paths: Sequence[str], stamps: np.ndarray, shape: tuple[int, ...], old: Decoded | None) -> None:
    known = {int(old.stamps[row]): row for row in np.flatnonzero(old.digests != UNREADABLE)} if old else {}
    fresh = decode_all((path for path, stamp in zip(paths, stamps, strict=True) if int(stamp) not in known), shape)
    digests = np.full(len(paths), UNREADABLE, np.uint64)
    with atomic.writing(file) as out:
        for row, stamp in enumerate(tqdm(stamps.tolist(), "Decoding", unit=" images", leave=False, disable=None)):
            image = old.store[known[stamp]] if old and stamp in known else next(fresh)
            if isinstance(image, str):
                out.write(bytes(math.prod(shape)))
            else:
                out.write(image.data)
                digests[row] = digest(image)
        out.write(stamps.tobytes() + digests.tobytes())
