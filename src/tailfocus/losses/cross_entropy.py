from torch import Tensor

from tailfocus.losses.softmax import Softmax
from tailfocus.losses.terms import log_term


class CrossEntropyLoss(Softmax):
    """-log softmax(logits)_y. See `Criterion` for the arguments."""

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        return log_term(odds)
