"""Class weights from class counts. Both kinds sum to the number of classes."""

from dataclasses import dataclass

from torch import Tensor

from tailfocus.errors import BadInput
from tailfocus.losses.base import PerClass, class_counts


def inverse_weights(counts: PerClass) -> Tensor:
    """Weights [C] in proportion to 1 / n, for classes of n images."""
    weights = 1 / class_counts(counts)
    return weights / weights.mean()


def class_balanced_weights(counts: PerClass, beta: float = 0.9999) -> Tensor:
    """Weights [C] in proportion to 1 / the effective number of images, (1 - beta^n) / (1 - beta) (Cui et al. 2019)."""
    if not 0 <= beta < 1:
        raise BadInput(f"beta must be at least 0 and below 1, not {beta}")
    return inverse_weights(1 - beta ** class_counts(counts))


@dataclass
class Weighting:
    """Class `weights` [C] that apply once the fraction `start` of training has passed. Until then all are equal."""

    weights: Tensor
    start: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.start < 1:
            raise BadInput(f"start is a fraction of training, at least 0 and below 1, not {self.start}")

    def applies_to(self, step: int, total_steps: int) -> bool:
        """Whether a step, counted from 0, ends after the start. So even a run of one step reaches its weights."""
        return (step + 1) / total_steps > self.start


def inverse(counts: PerClass, start: float = 0.0) -> Weighting:
    """`weighting=inverse`."""
    return Weighting(inverse_weights(counts), start)


def class_balanced(counts: PerClass, beta: float = 0.9999, start: float = 0.0) -> Weighting:
    """`weighting=class_balanced` and, with a later `start`, `weighting=deferred`."""
    return Weighting(class_balanced_weights(counts, beta), start)
