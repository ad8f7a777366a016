from typing import Any

from torch import Tensor

from tailfocus.losses.base import not_negative
from tailfocus.losses.softmax import Softmax
from tailfocus.losses.terms import focal_term


class SoftmaxFocalLoss(Softmax):
    """-(1 - p_y)^gamma log p_y, with p = softmax(logits). See `Criterion` for the shared arguments."""

    def __init__(self, gamma: float = 2.0, **shared: Any) -> None:
        super().__init__(**shared)
        self.gamma = not_negative("gamma", gamma)

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        return focal_term(odds, self.gamma)
