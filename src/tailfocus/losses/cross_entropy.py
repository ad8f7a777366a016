"""Cross-entropy on torch's own kernels. The logit-adjusted, LDAM and VS losses change the logits, then come here."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tailfocus.losses.base import Criterion, safe_mean

SUM = 2  # the number by which torch's kernels know reduction="sum"


class CrossEntropyLoss(Criterion):
    """Softmax cross-entropy.

        CE = -log(p_y),    p = softmax(logits), y the label

    It equals `F.cross_entropy` but for two things. If every label is ignored the mean is 0, not NaN. And with `weight`,
    the mean over soft targets divides by the sum of the samples' weights, as it does for class indices.

    Args:
        weight, ignore_index, reduction, label_smoothing, tau, counts: As in `Criterion`.

    Shapes:
        logits: [N, C, ...], or one logit [N] for two classes.
        target: Class indices [N, ...], or soft targets of the logits' shape.
        result: A scalar, or [N, ...] under reduction="none".

    Example:
        >>> CrossEntropyLoss()(torch.zeros(2, 10), torch.tensor([3, 7]))  # log 10
        tensor(2.3026)
    """

    def of_every_label(self, logits: Tensor) -> Tensor:
        return -logits.log_softmax(1)

    def reduce_hard_targets(self, logits: Tensor, labels: Tensor, weight: Tensor | None) -> Tensor:
        if self.reduction in ("none", "sum"):
            return F.cross_entropy(logits, labels, weight, ignore_index=self.ignore_index, reduction=self.reduction)

        # These are the two kernels of `F.cross_entropy`. Called directly, the second also tells what it would divide
        # by, which spares the operations that would count it again.
        log_p = logits.log_softmax(1)
        total, total_weight = torch.ops.aten.nll_loss_forward.default(log_p, labels, weight, SUM, self.ignore_index)
        if self.reduction == "mean":
            return safe_mean(total, total_weight)
        kept = labels != self.ignore_index
        return safe_mean(total, kept.sum(dtype=total.dtype))
