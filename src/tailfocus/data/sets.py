"""What every data source returns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tailfocus.errors import BadInput, some

MAX_CLASSES = 10_000


def digest(image: np.ndarray) -> int:
    """64 bits that stand for an image's pixels."""
    return int.from_bytes(hashlib.sha1(np.ascontiguousarray(image).data).digest()[:8], "little")


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise BadInput(f"the data has {count:,} classes; at most {MAX_CLASSES:,} are supported")


@dataclass(frozen=True)
class ImageSet:
    """Labelled rows of `store`, a uint8 array [M, H, W, C] that may be memory-mapped. Subsets share the store."""

    store: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    digests: np.ndarray
    names: np.ndarray  # how to find each image in its source: a path or a position

    @classmethod
    def of(cls, images: np.ndarray, labels: Sequence[int] | np.ndarray, name: str = "images") -> "ImageSet":
        """From uint8 images [N, H, W] or [N, H, W, C] and their class indices."""
        labels = np.asarray(labels)
        store = images[..., None] if images.ndim == 3 else images
        if store.dtype != np.uint8 or store.ndim != 4 or store.shape[3] not in (1, 3):
            raise BadInput(
                f"{name} must be uint8 [N, H, W] or [N, H, W, 1 or 3], not {images.dtype} {list(images.shape)}"
            )
        if labels.dtype.kind not in "iu" or labels.shape != (len(store),):
            raise BadInput(f"{name} needs {len(store)} integer labels, not {labels.dtype} {list(labels.shape)}")
        rows = np.arange(len(store))
        digests = np.array([digest(image) for image in store], np.uint64)
        return cls(store, rows, labels.astype(np.int64), digests, np.array([f"{name}[{i}]" for i in rows], object))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray | slice) -> "ImageSet":
        return ImageSet(self.store, self.rows[index], self.labels[index], self.digests[index], self.names[index])

    def images(self, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The pixels in memory, as uint8 [N, H, W, C]."""
        return np.ascontiguousarray(np.asarray(self.store)[self.rows[index]])

    def compact(self) -> "ImageSet":
        """Let go of the images in memory that this subset doesn't use."""
        if isinstance(self.store, np.memmap) or len(self) == len(self.store):
            return self
        return replace(self, store=self.images(), rows=np.arange(len(self)))


@dataclass(frozen=True)
class Splits:
    """One class list, and any of the sets "train", "val" and "test". An unsplit source has only "train"."""

    classes: list[str]
    sets: dict[str, ImageSet]

    def __post_init__(self) -> None:
        check_class_count(len(self.classes))
        if len(set(self.classes)) < len(self.classes):
            raise BadInput(f"two classes have the same name, among {some(self.classes, 20)}")
        shapes = {part.store.shape[1:] for part in self.sets.values()}
        if len(shapes) > 1:
            raise BadInput(f"the splits have different image shapes: {some(sorted(shapes))}")
        for name, part in self.sets.items():
            if not len(part):
                raise BadInput(f"the {name} split has no images")
            bad = part.labels[(part.labels < 0) | (part.labels >= len(self.classes))]
            if len(bad):
                raise BadInput(f"the {name} split has label {bad[0]}, outside 0 to {len(self.classes) - 1}")

    @property
    def shape(self) -> tuple[int, ...]:
        """Height, width and channels."""
        return next(iter(self.sets.values())).store.shape[1:]

    def counts(self, split: str = "train") -> list[int]:
        """The number of images of each class in `split`."""
        if split not in self.sets:
            return [0] * len(self.classes)
        return np.bincount(self.sets[split].labels, minlength=len(self.classes)).tolist()

    def fingerprint(self) -> str:
        """Changes with any pixel, label, class name or order; not with where the files are."""
        total = hashlib.sha1(ascii(self.classes).encode())
        for name, part in sorted(self.sets.items()):
            total.update(name.encode() + part.labels.tobytes() + part.digests.tobytes())
        return total.hexdigest()[:16]
