"""Prior correction: predict from (logits - tau log prior) / temperature."""

from collections.abc import Sequence

import torch
from torch import Tensor


def log_prior(counts: Sequence[float]) -> Tensor:
    sizes = torch.tensor(counts, dtype=torch.float64)
    return (sizes / sizes.sum()).log().float()


def correct(logits: Tensor, counts: Sequence[float], tau: float, temperature: float = 1.0) -> Tensor:
    return logits.sub(log_prior(counts), alpha=tau).div_(temperature)


def remaining_tau(counts: Sequence[float], learned: Tensor) -> float:
    """The tau that best cancels `learned`, the log prior that training leaves in the logits."""
    prior = log_prior(counts)
    prior -= prior.mean()
    if len(set(counts)) == 1:
        return 0.0
    return round(max(0.0, float(prior @ learned.float() / (prior @ prior))), 2)
