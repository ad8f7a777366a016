import math
from typing import Any

from torch import Tensor

from tailfocus.losses.one_against_all import OneAgainstAll
from tailfocus.losses.terms import log_term


class FocalLossAlt(OneAgainstAll):
    """FL* (Lin et al. 2017, appendix A): the sum over classes of -a log s(gamma z + beta) / gamma.

    z is as in `FocalLoss`. See `Criterion` for the shared arguments.
    """

    def __init__(self, alpha: float | None = 0.25, gamma: float = 2.0, beta: float = 1.0, **shared: Any) -> None:
        super().__init__(alpha, **shared)
        if not 0 < gamma < math.inf:
            raise ValueError(f"gamma must be a finite number above 0, not {gamma}")
        if not math.isfinite(beta):
            raise ValueError(f"beta must be finite, not {beta}")
        self.gamma, self.beta = gamma, beta
        self.prior_sensitivity = 1 / gamma

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        value, slope = log_term((odds * self.gamma).sub_(self.beta))
        return value.div_(self.gamma), slope
