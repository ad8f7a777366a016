"""Focal loss on a softmax."""

import math

from torch import Tensor

from tailfocus.losses.base import Criterion, PerClass
from tailfocus.losses.checks import not_negative
from tailfocus.losses.closed_form import WithSlope, closed_form
from tailfocus.losses.focal import fast_focal_term, focal_term
from tailfocus.losses.masks import finite_masks
from tailfocus.losses.odds import LOG2_E, odds_against_every_class


class SoftmaxFocalLoss(Criterion):
    """The focal loss of Lin et al. 2017 (https://arxiv.org/abs/1708.02002), with a softmax in place of its sigmoids.

        FL(p_t) = -(1 - p_t)^gamma log(p_t),    p_t = softmax(logits)[label]

    Args:
        gamma: How far easy samples are turned down. 0 gives cross-entropy.
        weight, ignore_index, reduction, label_smoothing, tau, counts: As in `Criterion`.
            What other libraries call a per-class alpha is `weight`, with reduction="batchmean".

    Shapes:
        logits: [N, C, ...], or one logit [N] for two classes.
        target: Class indices [N, ...], or soft targets of the logits' shape.
        result: A scalar, or [N, ...] under reduction="none".

    Example:
        >>> logits = torch.tensor([[2.0, 0.0, 0.0], [0.0, 1.0, 0.0]])
        >>> SoftmaxFocalLoss(weight=[1, 2, 5], reduction="none")(logits, torch.tensor([0, 2]))
        tensor([0.0109, 4.8175])
    """

    shown = ("gamma",)

    def __init__(
        self,
        gamma: float = 2.0,
        *,
        weight: PerClass | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        tau: float = 0.0,
        counts: PerClass | None = None,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
            tau=tau,
            counts=counts,
        )
        self.gamma = not_negative("gamma", gamma)

    def of_every_label(self, logits: Tensor) -> Tensor:
        odds = odds_against_every_class(logits).reshape(-1, 1)  # a row for each sample and label
        return closed_form(self._plain_of_odds, self._fast_of_odds, odds).view_as(logits)

    def of_hard_targets(self, logits: Tensor, labels: Tensor) -> Tensor:
        return closed_form(self._plain_hard, self._fast_hard, logits, labels.unsqueeze(1), in_blocks=False)

    # The plain formulas.

    def _plain_of_odds(self, odds: Tensor) -> Tensor:
        return focal_term(odds, self.gamma).squeeze(1)

    def _plain_hard(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The log-odds against the label are u = logsumexp(rivals) - own."""
        logits = finite_masks(logits)
        own = logits.gather(1, labels)
        rivals = logits.scatter(1, labels, -math.inf)
        top = rivals.detach().amax(1, keepdim=True)  # the shift cancels, but keeps the gradient's digits
        odds = (rivals - top).logsumexp(1, keepdim=True) + (top - own)
        return self._plain_of_odds(odds)

    # The same with their gradients, in place.

    def _fast_of_odds(self, odds: Tensor) -> WithSlope:
        loss, slope = fast_focal_term(odds, self.gamma)
        return WithSlope(loss.squeeze(1), slope)

    def _fast_hard(self, logits: Tensor, labels: Tensor) -> WithSlope:
        """The derivative of u is -1 by the label's own logit, and softmax(rivals) by the others."""
        rivals = finite_masks(logits)  # the only tensor of the logits' size: it ends as the gradient
        own = rivals.gather(1, labels)
        rivals.scatter_(1, labels, -math.inf)

        top = rivals.amax(1, keepdim=True)
        exponentials = rivals.sub_(top).mul_(LOG2_E).exp2_()
        total = exponentials.sum(1, keepdim=True)
        odds = top.sub_(own).add_(total.log())

        loss, slope = self._fast_of_odds(odds)
        gradient = exponentials.mul_(slope / total).scatter_(1, labels, -slope)
        return WithSlope(loss, gradient)
