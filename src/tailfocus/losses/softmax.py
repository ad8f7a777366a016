"""The frame of the softmax losses: a sample's loss is a function of its label's odds against all rivals."""

import math

import torch
from torch import Tensor

from tailfocus.losses.base import Criterion
from tailfocus.losses.closed_form import closed_form

LOG2_E = math.log2(math.e)  # on a CPU exp2 is three times as fast as exp


class Softmax(Criterion):
    """Works from log((1 - p) / p), which keeps its digits where p rounds to 1 and `log_softmax` gives 0."""

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and its derivative, from the log-odds against the label."""
        raise NotImplementedError

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        if logits.shape[1:2] == (1,):
            raise ValueError("a softmax needs at least two classes; use FocalLoss for a single logit")
        return super().forward(logits, target)

    def margin(self, odds: Tensor, labels: Tensor | None) -> Tensor:
        """Lets a subclass raise the odds against `labels` [N, 1], or against every class [N, C] if None."""
        return odds

    def of_labels(self, logits: Tensor, labels: Tensor) -> Tensor:
        return closed_form(self._of_labels, logits, labels[:, None], in_blocks=False)

    def of_every_label(self, logits: Tensor) -> Tensor:
        top = logits.argmax(1, keepdim=True)
        log_p = logits.log_softmax(1)
        # Only the top class can have p near 1, so only it needs the sum over its rivals.
        rivals = (logits - logits.gather(1, top)).scatter(1, top, -torch.inf)
        odds = log_p.exp().scatter(1, top, 0.0).neg().log1p() - log_p
        odds = self.margin(odds.scatter(1, top, rivals.logsumexp(1, keepdim=True)), None)
        return closed_form(self._of_odds, odds.reshape(-1, 1)).view_as(logits)

    def _of_odds(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        value, slope = self.term(odds)
        return value[:, 0], slope

    def _of_labels(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        rivals = logits.scatter(1, labels, -torch.inf)
        top = rivals.amax(1, keepdim=True)
        total = rivals.sub_(top).mul_(LOG2_E).exp2_().sum(1, keepdim=True)
        value, slope = self._of_odds(self.margin(top - logits.gather(1, labels) + total.log(), labels))
        return value, rivals.mul_(slope / total).scatter_(1, labels, -slope)
