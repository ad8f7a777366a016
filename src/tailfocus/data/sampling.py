"""Which images an epoch draws."""

from dataclasses import dataclass

import numpy as np

from tailfocus.errors import BadInput


@dataclass(frozen=True)
class Sampling:
    """Draws an image of a class of n with probability n^-q. 0 shows each image once an epoch; 1 balances classes."""

    q: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.q <= 1:
            raise BadInput(f"q must be from 0 to 1, not {self.q}")

    def prior(self, counts: np.ndarray) -> np.ndarray:
        """Each class's share [C] of the draws, given its number of images [C]."""
        shares = counts ** (1.0 - self.q)
        return shares / shares.sum()

    def draw(self, pool: np.ndarray, class_sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` members of `pool` [N]. `class_sizes` [N] has the size of each member's class."""
        if self.q == 0:
            return np.resize(rng.permutation(pool), count)  # the last batch is filled from the start
        chances = class_sizes ** -float(self.q)
        return rng.choice(pool, count, p=chances / chances.sum())


def shard(labels: np.ndarray, rank: int, world: int, rng: np.random.Generator) -> np.ndarray:
    """This rank's positions in `labels` [N]. Ranks with the same `rng` get disjoint, stratified shards."""
    if world == 1:
        return np.arange(len(labels))
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    first = (rank + rng.integers(world)) % world  # so that no rank always gets the odd image
    return by_class[first::world]


def classes_in_turn(labels: np.ndarray) -> np.ndarray:
    """An order of `labels` [N] with one image of each class, then another of each, and so on."""
    by_class = np.argsort(labels, kind="stable")
    sorted_labels = labels[by_class]
    place_in_class = np.arange(len(labels)) - np.searchsorted(sorted_labels, sorted_labels)
    return by_class[np.argsort(place_in_class, kind="stable")]
