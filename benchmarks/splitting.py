"""The time to read a folder, find its twins and split it.

The folder holds JPEGs of 64 x 64. A fifth of them are second shots of another, so the twins to find are known.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import heading, row
from tailfocus.data.folder import folder
from tailfocus.data.split import Splitter
from tailfocus.data.twins import twin_groups, with_twins

SHAPE = (64, 64, 3)
CLASSES = 10


def write_folder(root: Path, count: int) -> None:
    """Files are named PICTURE_SHOT.jpg. A second shot is darker, noisier and shifted by a pixel."""
    random = np.random.default_rng(count)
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
def clocked(seconds: list[float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - start)


def twins(_: object) -> None:
    times = "Read (s)", "Find twins (s)", "Split (s)", "All, cached (s)"
    heading("JPEGs of 64 x 64, in five folds", "Images", *times, "Pairs found", "False groups")
    root = Path("twins")
    splitter = Splitter(twins=True, folds=5)
    for count in (10_000, 200_000):
        write_folder(root, count)
        seconds: list[float] = []
        with clocked(seconds):
            source = folder(str(root), SHAPE)
        with clocked(seconds):
            with_twins(source)
        with clocked(seconds):
            data = splitter(source)
        with clocked(seconds):
            splitter(folder(str(root), SHAPE))

        groups = twin_groups(data)
        pictures = [{Path(member.name).stem.split("_")[0] for member in group.members} for group in groups]
        right = sum(len(each) == 1 for each in pictures)
        row(f"{count:,}", *seconds, f"{right / (count // 5):.1%}", len(groups) - right)
        shutil.rmtree(root)
