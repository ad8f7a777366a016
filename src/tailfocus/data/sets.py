"""What every data source returns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tailfocus.errors import BadInput, some

MAX_CLASSES = 10_000
FULL_WHITE = 65535  # the largest 16-bit value
MOST_LISTED = 10

# The fields of an `ImageSet` that hold one value an image.
PER_IMAGE = ("rows", "labels", "digests", "names", "groups", "twins", "folds")


def digest(image: np.ndarray) -> int:
    """64 bits that stand for an image's pixels."""
    return digest_of_bytes(np.ascontiguousarray(image).data)


def digest_of_bytes(content: bytes | memoryview) -> int:
    """64 bits that stand for `content`."""
    return int.from_bytes(hashlib.sha1(content).digest()[:8], "little")


def listed(items: Sequence[object], between: str = ", ") -> str:
    """The first ten items for a message, and how many more there are."""
    return some(items, MOST_LISTED, between)


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise BadInput(f"the data has {count:,} classes; at most {MAX_CLASSES:,} are supported")


@dataclass(frozen=True)
class Files:
    """Marks a set whose names are paths, and says how to read them again."""

    root: str  # the folder, or the table, that listed them
    white: int = FULL_WHITE


@dataclass(frozen=True)
class ImageSet:
    """N labelled images. Indexing with positions, a mask or a slice gives a subset, which shares the store.

    Attributes:
        store: uint8 [M, H, W, C], perhaps memory-mapped. It may hold other images too.
        rows: [N], where each image is in `store`.
        labels: int64 [N], class indices.
        digests: uint64 [N], of a file's bytes or of an array's pixels.
        names: [N], how to find each image in its source: a path, or a position such as "x_train[3]".
        groups: int64 [N]. Images with one number, in any split, belong together. `Splitter` always sets it.
        twins: int64 [N], the same for copies and near-copies alone, where they were looked for.
        folds: int64 [N], the fold that scores each image, under cross-validation.
        files: set if the images come from files.
    """

    store: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    digests: np.ndarray
    names: np.ndarray
    groups: np.ndarray | None = None
    twins: np.ndarray | None = None
    folds: np.ndarray | None = None
    files: Files | None = None

    @classmethod
    def of(
        cls,
        images: np.ndarray,
        labels: Sequence[int] | np.ndarray,
        name: str = "images",
        groups: Sequence[int] | np.ndarray | None = None,
    ) -> "ImageSet":
        """From uint8 images [N, H, W] or [N, H, W, C], their class indices and, optionally, their groups' numbers."""
        store = images[..., None] if images.ndim == 3 else images
        if store.dtype != np.uint8 or store.ndim != 4 or store.shape[3] not in (1, 3):
            raise BadInput(
                f"{name} must be uint8 [N, H, W] or [N, H, W, 1 or 3], not {images.dtype} {list(images.shape)}"
            )
        count = len(store)
        return cls(
            store,
            rows=np.arange(count),
            labels=_integers(labels, count, name, "labels"),
            digests=np.array([digest(image) for image in store], np.uint64),
            names=np.array([f"{name}[{row}]" for row in range(count)], object),
            groups=None if groups is None else _integers(groups, count, name, "groups"),
        )

    @classmethod
    def join(cls, parts: Sequence["ImageSet"]) -> "ImageSet":
        """One set after another. Pixels are copied only if the sets have different stores."""
        first = parts[0]
        columns = {}
        for field in PER_IMAGE:
            values = [getattr(part, field) for part in parts]
            complete = all(value is not None for value in values)
            columns[field] = np.concatenate(values) if complete else None
        joined = replace(first, **columns)  # type: ignore[arg-type]
        if all(part.store is first.store for part in parts):
            return joined
        store = np.concatenate([part.images() for part in parts])
        return replace(joined, store=store, rows=np.arange(len(store)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray | slice) -> "ImageSet":
        present = [field for field in PER_IMAGE if getattr(self, field) is not None]
        return replace(self, **{field: getattr(self, field)[index] for field in present})

    def __getstate__(self) -> dict[str, object]:
        """Pickling copies a mapped store, which may be the whole cache. Send only this set's images."""
        if isinstance(self.store, np.memmap):
            return vars(self) | {"store": self.images(), "rows": np.arange(len(self))}
        return vars(self)

    def images(self, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The pixels in memory, as uint8 [N, H, W, C]."""
        return np.ascontiguousarray(np.asarray(self.store)[self.rows[index]])

    def compact(self) -> "ImageSet":
        """Let go of the images in memory that this subset doesn't use."""
        if isinstance(self.store, np.memmap) or len(self) == len(self.store):
            return self
        return replace(self, store=self.images(), rows=np.arange(len(self)))


def _integers(values: Sequence[int] | np.ndarray, count: int, name: str, what: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "iu" or values.shape != (count,):
        raise BadInput(f"{name} needs {count} integer {what}, not {values.dtype} {list(values.shape)}")
    return values.astype(np.int64)


@dataclass(frozen=True)
class Splits:
    """A data set, before or after `Splitter`.

    Attributes:
        classes: the names, in the order of the labels.
        sets: any of "train", "val" and "test". An unsplit source has only "train".
        notes: full sentences on what bears on the scores, for the user to read.
        white: the 16-bit value that became 255. Pass it to `decode` to get the same pixels.
        stable: files come and go in this source, so `Splitter` never places them by their position in it.
    """

    classes: list[str]
    sets: dict[str, ImageSet]
    notes: tuple[str, ...] = ()
    white: int = FULL_WHITE
    stable: bool = False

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

    def leaked(self, split: str) -> np.ndarray:
        """bool [N]: which images of "val" or "test" have a twin or a group-mate among the training images."""
        held_out = self.sets[split]
        train = self.sets.get("train")
        if train is None or held_out.groups is None or train.groups is None:
            return np.zeros(len(held_out), bool)
        return np.isin(held_out.groups, train.groups)

    def noting(self, *notes: str) -> "Splits":
        """The same data with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def fingerprint(self, with_groups: bool = False) -> str:
        """Changes with any image, label, class name, order or fold, and if asked any group; not with the paths."""
        total = hashlib.sha1(ascii(self.classes).encode())
        for name, part in sorted(self.sets.items()):
            total.update(name.encode() + part.labels.tobytes() + part.digests.tobytes())
            if part.folds is not None:
                total.update(part.folds.tobytes())
            if with_groups and part.groups is not None:
                total.update(part.groups.tobytes())
        return total.hexdigest()[:16]
