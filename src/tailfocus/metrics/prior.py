"""The prior: each class's share of the training images."""

from collections.abc import Sequence

import torch
from torch import Tensor


def log_prior(counts: Sequence[float]) -> Tensor:
    """The log of each class's share [C], from its number of images."""
    sizes = torch.tensor(counts, dtype=torch.float64)
    return (sizes / sizes.sum()).log().float()


def remaining_tau(counts: Sequence[float], learned: Tensor) -> float:
    """The tau for which `tau * log_prior(counts)` is nearest to `learned` [C], the bias that training leaves."""
    if len(set(counts)) == 1:
        return 0.0
    prior = log_prior(counts)
    prior -= prior.mean()  # a shift of all logits changes nothing
    least_squares = float(prior @ learned.float() / (prior @ prior))
    return round(max(0.0, least_squares), 2)
