"""Class weights from class counts. Both kinds sum to the number of classes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tailfocus.losses.base import PerClass, class_counts


def inverse_weights(counts: PerClass) -> Tensor:
    weights = 1 / class_counts(counts)
    return weights / weights.mean()


def class_balanced_weights(counts: PerClass, beta: float = 0.9999) -> Tensor:
    """The inverse of the effective number of images, (1 - beta^n) / (1 - beta) (Cui et al. 2019)."""
    if not 0 <= beta < 1:
        raise ValueError(f"beta must be at least 0 and below 1, not {beta}")
    return inverse_weights(1 - beta ** class_counts(counts))


@dataclass
class Weighting:
    """Class weights that apply once the fraction `start` of training has passed."""

    weights: Tensor
    start: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.start < 1:
            raise ValueError(f"start is a fraction of training, at least 0 and below 1, not {self.start}")
        self.equal = torch.ones_like(self.weights)

    def at(self, progress: float) -> Tensor:
        return self.weights if progress >= self.start else self.equal


def inverse(counts: PerClass, start: float = 0.0) -> Weighting:
    return Weighting(inverse_weights(counts), start)


def class_balanced(counts: PerClass, beta: float = 0.9999, start: float = 0.0) -> Weighting:
    return Weighting(class_balanced_weights(counts, beta), start)
