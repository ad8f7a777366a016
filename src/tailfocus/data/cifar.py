"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), through torchvision."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from filelock import FileLock
from torchvision.datasets import CIFAR10, CIFAR100
from torchvision.datasets.utils import check_integrity
from tqdm import tqdm

from tailfocus import atomic
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.errors import BadInput, file_errors

STALL_SECONDS = 10


def cifar10(root: str) -> Splits:
    """The official training and test images, from the folder `root`. They are downloaded if they aren't there."""
    return _load(CIFAR10, Path(root))


def cifar100(root: str) -> Splits:
    """As `cifar10`, with the 100 fine labels."""
    return _load(CIFAR100, Path(root))


def _load(dataset: Any, root: Path) -> Splits:
    # Data that is in place needs no lock, so it may be read-only. torchvision raises RuntimeError if it isn't there.
    with suppress(RuntimeError):
        return _read(dataset, root)
    with file_errors("write to", root):
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{dataset.base_folder}.lock"):
            _install(dataset, root)
    return _read(dataset, root)


def _read(dataset: Any, root: Path) -> Splits:
    def read(split: str) -> tuple[list[str], ImageSet]:
        part = dataset(root, train=split == "train")
        return part.classes, ImageSet.of(part.data, part.targets, split)

    with file_errors("read", root), ThreadPoolExecutor() as pool:  # each checks the sums of all files
        (classes, train), (_, test) = pool.map(read, ("train", "test"))
    return Splits(classes, {"train": train, "test": test})


def _install(dataset: Any, root: Path) -> None:
    archive = root / dataset.filename
    if not archive.exists():
        _download(dataset.url, archive)
    if not check_integrity(archive, dataset.tgz_md5):
        raise BadInput(f"{archive} is damaged; delete it and run again to download it anew")
    dataset(root, download=True)  # only unpacks, now that the archive is there


def _download(url: str, archive: Path) -> None:
    """torchvision's own download has no time-out, and leaves half a file when it fails."""
    atomic.remove_partials(archive.parent, archive.name)
    try:
        with (
            urllib.request.urlopen(url, timeout=STALL_SECONDS) as response,
            atomic.writing(archive) as file,
            tqdm(desc=archive.name, total=response.length, unit="B", unit_scale=True, disable=None) as bar,
        ):
            while chunk := response.read(2**16):
                bar.update(file.write(chunk))
            if response.length:
                raise OSError("the connection closed early")
    except (OSError, HTTPException, BadInput) as error:
        raise BadInput(
            f"could not download {url} ({error.__cause__ or error}); put {archive.name} in a folder and pass it "
            "as data.root=FOLDER, or try data=digits, which needs no download"
        ) from error
