"""Held-out splits and the long-tail cut. With seed 0 this is the CIFAR-LT protocol of Cao et al. 2019."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tailfocus.data.sets import Splits
from tailfocus.errors import BadInput, note, some


@dataclass(frozen=True)
class Splitter:
    """Shuffles each class, takes missing test and validation splits from its end, and cuts what is left."""

    imbalance: float | None = None
    profile: str = "exponential"
    val_fraction: float = 0.1
    test_fraction: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        if self.imbalance is not None and not 1 <= self.imbalance < math.inf:
            hint = f"; did you mean {1 / self.imbalance:g}?" if 0 < self.imbalance < 1 else ""
            raise BadInput(f"imbalance is largest class over smallest, so at least 1, not {self.imbalance}{hint}")
        if self.profile not in ("exponential", "step"):
            raise BadInput(f"profile must be exponential or step, not {self.profile!r}")
        if not 0 < self.test_fraction < 1:
            raise BadInput(f"test_fraction must be above 0 and below 1, not {self.test_fraction}")
        if not 0 <= self.val_fraction < 1:
            raise BadInput(f"val_fraction must be at least 0 and below 1, not {self.val_fraction}")
        if not 0 <= self.seed < 2**32:
            raise BadInput(f"seed must be from 0 to 2^32 - 1, not {self.seed}")

    def __call__(self, source: Splits) -> Splits:
        sizes = source.counts()
        if len(sizes) < 2:
            raise BadInput(f"training needs at least two classes; found only {some(source.classes)}")
        if empty := [repr(name) for name, size in zip(source.classes, sizes, strict=True) if not size]:
            raise BadInput(f"no training images of class {some(empty)}; add some, or remove the class")
        pool = source.sets["train"]
        random = np.random.RandomState(self.seed)
        fractions = {"test": self.test_fraction, "val": self.val_fraction}
        fractions = {name: share for name, share in fractions.items() if share and name not in source.sets}
        if sum(fractions.values()) >= 1:
            raise BadInput("data.val_fraction and data.test_fraction leave nothing to train on")

        chosen: dict[str, list[np.ndarray]] = {name: [] for name in (*fractions, "train")}
        members = np.split(np.argsort(pool.labels, kind="stable"), np.cumsum(sizes)[:-1])
        for name, rows, limit in zip(source.classes, members, self.limits(sizes), strict=True):
            if not limit:
                raise BadInput(f"data.imbalance={self.imbalance:g} cuts class {name!r} to nothing; lower it")
            random.shuffle(rows)
            end = len(rows)
            for split, share in fractions.items():
                held = min(max(round(share * len(rows)), 1), end - 1)  # one image always stays to train on
                chosen[split].append(rows[end - held : end])
                end -= held
            chosen["train"].append(rows[: min(end, limit)])

        sets = source.sets | {name: pool[np.concatenate(rows)].compact() for name, rows in chosen.items()}
        return Splits(source.classes, {name: part for name, part in sets.items() if len(part) or name == "test"})

    def limits(self, sizes: list[int]) -> list[int]:
        """The most training images that each class may keep. Classes are ranked by size, then by index."""
        if self.imbalance is None:
            return sizes
        largest = max(sizes)
        count = len(sizes)
        ranks = np.argsort(np.argsort(np.negative(sizes), kind="stable")).tolist()
        if self.profile == "step":
            powers = [float(rank >= count // 2) for rank in ranks]
        else:
            powers = [rank / (count - 1) for rank in ranks]
        # 1 / 49 * 49 falls just short of 1, which truncation would turn into a lost image.
        return [int(largest * (1 / self.imbalance) ** power + 1e-9) for power in powers]


def warn_of_weak_splits(data: Splits) -> None:
    """Tell the user of tiny classes, and of images that are in two splits."""
    totals = np.sum([data.counts(name) for name in data.sets], axis=0)
    if tiny := [repr(name) for name, total in zip(data.classes, totals, strict=True) if total < 5]:
        note(f"Fewer than 5 images in all, so their scores mean little or are undefined: class {some(tiny)}.")
    for (first, one), (second, other) in combinations(sorted(data.sets.items()), 2):
        _, here, there = np.intersect1d(one.digests, other.digests, return_indices=True)
        if pairs := [f"{a} = {b}" for a, b in zip(one.names[here], other.names[there], strict=True)]:
            note(f"Identical images in {first} and {second} inflate the score ({len(pairs):,}): {some(pairs, 3)}.")
