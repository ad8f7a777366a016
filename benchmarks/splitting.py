"""`python -m benchmarks.splitting [COUNT ...]`: the time to read a folder, find its twins and split it.

The folder holds JPEGs of 64 x 64. A fifth of them are second shots of another, so the twins to find are known.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from tailfocus.data.folder import folder
from tailfocus.data.split import Splitter
from tailfocus.data.twins import twin_groups, with_twins

SHAPE = (64, 64, 3)
CLASSES = 10


def write_folder(root: Path, count: int) -> None:
    """Files are named PICTURE_SHOT.jpg. A second shot is darker, noisier and shifted by a pixel."""
    random = np.random.default_rng(0)
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
    for picture in range(count * 4 // 5):
        coarse = Image.fromarray(random.integers(256, size=(16, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((65, 65), Image.Resampling.BICUBIC))
        place = root / str(random.integers(CLASSES))
        Image.fromarray(pixels[:64, :64]).save(place / f"{picture}_0.jpg")
        if picture % 4 == 0:
            second = pixels[1:, 1:] * random.uniform(0.5, 0.9) + random.uniform(0, 12, SHAPE)
            Image.fromarray(second.astype(np.uint8)).save(place / f"{picture}_1.jpg", quality=60)


@contextmanager
def timed(cells: list[str]) -> Iterator[None]:
    wall = time.perf_counter()
    cpu = time.process_time()
    yield
    cells.append(f"{time.perf_counter() - wall:.1f} ({time.process_time() - cpu:.1f})")


def measure(root: Path, count: int) -> list[str]:
    write_folder(root, count)
    splitter = Splitter(twins=True, folds=5)
    cells = [f"{count:,}"]
    with timed(cells):
        source = folder(str(root), SHAPE)
    with timed(cells):
        with_twins(source)
    with timed(cells):
        data = splitter(source)
    with timed(cells):
        splitter(folder(str(root), SHAPE))

    groups = twin_groups(data)
    pictures = [{Path(member.name).stem.split("_")[0] for member in group.members} for group in groups]
    right = sum(len(each) == 1 for each in pictures)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # on Linux
    return [*cells, f"{right / (count // 5):.1%}", str(len(groups) - right), f"{megabytes:,.0f}"]


def main(counts: list[int]) -> None:
    print("Seconds on the clock, and in brackets of CPU time.\n")
    print("| Images | Read | Find twins | Split | All, cached | Pairs found | False groups | Peak memory (MB) |")
    print("| ---: " * 8 + "|")
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TAILFOCUS_CACHE"] = f"{scratch}/cache"
            print(f"| {' | '.join(measure(Path(scratch, 'images'), count))} |", flush=True)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [10_000, 100_000])
