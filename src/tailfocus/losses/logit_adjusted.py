from typing import Any

from tailfocus.losses.base import PerClass
from tailfocus.losses.cross_entropy import CrossEntropyLoss


class LogitAdjustedLoss(CrossEntropyLoss):
    """CE(x + tau log prior) (Menon et al. 2021). With tau = 1 it is balanced softmax (Ren et al. 2020)."""

    def __init__(self, counts: PerClass, tau: float = 1.0, **shared: Any) -> None:
        super().__init__(counts=counts, tau=tau, **shared)
