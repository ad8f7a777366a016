from typing import Any

from torch import Tensor

from tailfocus.losses.base import not_negative
from tailfocus.losses.one_against_all import OneAgainstAll
from tailfocus.losses.terms import focal_term


class FocalLoss(OneAgainstAll):
    """Sigmoid focal loss (Lin et al. 2017): the sum over classes of -a s(-z)^gamma log s(z).

    z is the logit of the labelled class, and minus the logit of each other class.
    `detach_weight` treats s(-z)^gamma as a constant in the gradient. See `Criterion` for the shared arguments.
    """

    def __init__(
        self, alpha: float | None = 0.25, gamma: float = 2.0, detach_weight: bool = False, **shared: Any
    ) -> None:
        super().__init__(alpha, **shared)
        self.gamma, self.detach_weight = not_negative("gamma", gamma), detach_weight
        self.prior_sensitivity = (1 + gamma) ** -0.5

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        return focal_term(odds, self.gamma, self.detach_weight)
