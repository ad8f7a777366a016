"""A linear head, and the same head for features that are shifted and scaled."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PADDING = 0.05  # of the mean variance, added to each: a feature that hardly ever varies must not be blown up


class Linear(NamedTuple):
    """A head: `weight` [C, F] and `bias` [C]."""

    weight: Tensor
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        """[N, F] -> [N, C]"""
        return torch.addmm(self.bias, features, self.weight.T)

    def widened(self, width: int) -> "Linear":
        """The same head for `width` features, with weights of 0 for the further ones."""
        further = width - self.weight.shape[1]
        return Linear(F.pad(self.weight, (0, further)), self.bias)


class Scaling(NamedTuple):
    """Gives every feature a mean of 0 and about the same variance, so that one decay suits them all. Both are [F]."""

    mean: Tensor
    factor: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "Scaling":
        """For training features [N, F]. Their variances will add up to about 1, however many there are."""
        mean = features.mean(0)
        variance = (features - mean).square_().mean(0)
        padded = variance + PADDING * variance.mean() + 1e-12
        return cls(mean, (padded * len(mean)).rsqrt())

    def apply(self, features: Tensor) -> Tensor:
        """[N, F] -> [N, F]"""
        return (features - self.mean).mul_(self.factor)

    def folded_into(self, head: Linear) -> Linear:
        """The head that gives for plain features what `head` gives for scaled ones."""
        weight = head.weight * self.factor
        return Linear(weight, head.bias - weight @ self.mean)

    def taken_out_of(self, head: Linear) -> Linear:
        """The inverse of `folded_into`."""
        return Linear(head.weight / self.factor, head.bias + head.weight @ self.mean)
