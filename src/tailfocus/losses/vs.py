from typing import Any

from torch import Tensor

from tailfocus.losses.base import PerClass, not_negative
from tailfocus.losses.cross_entropy import CrossEntropyLoss


class VSLoss(CrossEntropyLoss):
    """Vector scaling (Kini et al. 2021): CE(x_c (n_c / n_max)^gamma + tau log prior_c)."""

    log_prior: Tensor

    def __init__(self, counts: PerClass, gamma: float = 0.2, tau: float = 1.2, **shared: Any) -> None:
        super().__init__(counts=counts, tau=tau, **shared)
        self.gamma = not_negative("gamma", gamma)

    def adjust(self, logits: Tensor) -> Tensor:
        log_prior = self.log_prior.to(logits)
        return (self.tau * log_prior).addcmul(logits, (self.gamma * (log_prior - log_prior.max())).exp())
