"""The frame of the sigmoid losses: every class is a yes-or-no question, and a sample's loss is their sum."""

import math
from typing import Any

import torch
from torch import Tensor

from tailfocus.losses.base import Criterion
from tailfocus.losses.closed_form import closed_form


class OneAgainstAll(Criterion):
    """`alpha` weighs the labelled column and 1 - alpha the others (None: all 1). It does not rebalance classes."""

    def __init__(self, alpha: float | None, **shared: Any) -> None:
        super().__init__(**shared)
        if alpha is not None and not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be between 0 and 1, or None, not {alpha}")
        self.alpha = alpha

    def term(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        """One answer's loss and its derivative, from the log-odds that the answer is wrong."""
        raise NotImplementedError

    def initial_bias(self, num_classes: int) -> float:
        return -math.log(num_classes - 1)  # each sigmoid starts at 1 / C, or the many noes swamp the first steps

    def adjust(self, logits: Tensor) -> Tensor:
        """Each question's prior is its class's odds against all others, which matters when classes are few."""
        if self.log_prior is None or not self.tau:
            return logits
        log_prior, classes = self.log_prior.to(logits), logits.shape[1]
        others = ((classes - log_prior.exp()).clamp(min=1e-6) / (classes - 1)).log()
        return logits.add(log_prior - others, alpha=self.tau)

    def of_labels(self, logits: Tensor, labels: Tensor) -> Tensor:
        return closed_form(self._of_labels, logits, labels[:, None])

    def of_rows(self, logits: Tensor, rows: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        if weight is None:
            totals = rows.new_ones(len(rows))
        else:
            torch._assert_async(((rows.sum(1) - 1).abs() < 0.02).all(), "class weights need rows that sum to 1")
            rows = rows * weight
            totals = rows.sum(1)
        return closed_form(self._of_rows, logits, rows, totals[:, None]), totals

    def _alphas(self) -> tuple[float, float]:
        return (1.0, 1.0) if self.alpha is None else (self.alpha, 1 - self.alpha)

    def _of_labels(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        yes, no = self._alphas()

        def columns(labelled: float, others: float) -> Tensor:
            if torch.compiler.is_compiling():  # a comparison fuses; uncompiled, it is the slower way
                own = torch.arange(logits.shape[1], device=logits.device) == labels
                return torch.full_like(logits, others).masked_fill_(own, labelled)
            return torch.full_like(logits, others).scatter_(1, labels, labelled)

        signs, alphas = columns(-1, 1), columns(yes, no)
        value, slope = self.term(logits * signs)
        return value.mul_(alphas).sum(1), slope.mul_(alphas).mul_(signs)

    def _of_rows(self, logits: Tensor, rows: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
        yes, no = self._alphas()
        others = totals - rows
        (if_yes, yes_slope), (if_no, no_slope) = self.term(-logits), self.term(logits)
        others.mul_(no)
        value = if_no.mul_(others).addcmul_(if_yes, rows, value=yes)
        return value.sum(1), no_slope.mul_(others).addcmul_(yes_slope, rows, value=-yes)
