"""Which images an epoch draws."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sampling:
    """Draws an image of a class of n with probability n^-q. 0 shows each image once an epoch; 1 balances classes."""

    q: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.q <= 1:
            raise ValueError(f"q must be from 0 to 1, not {self.q}")

    def prior(self, counts: np.ndarray) -> np.ndarray:
        shares = counts ** (1.0 - self.q)
        return shares / shares.sum()

    def draw(self, pool: np.ndarray, class_sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` members of `pool`; `class_sizes` has the size of each member's class."""
        if not self.q:
            return np.resize(rng.permutation(pool), count)  # the last batch is filled from the start
        chances = class_sizes ** -float(self.q)
        return rng.choice(pool, count, p=chances / chances.sum())


def shard(labels: np.ndarray, rank: int, world: int, rng: np.random.Generator) -> np.ndarray:
    """This rank's images. Ranks with the same `rng` get disjoint shards with the same mix of classes."""
    if world == 1:
        return np.arange(len(labels))
    shuffled = rng.permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")][(rank + rng.integers(world)) % world :: world]
