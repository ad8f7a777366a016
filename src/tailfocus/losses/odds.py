"""The log-odds against an answer, u = log((1 - p) / p), where p is the probability that the network gives to it.

The focal losses work from u, not from p. In float32 p rounds to 1 from a logit of 17, and both 1 - p and log p are
lost. From u they keep all their digits:

    1 - p = sigmoid(u)
    -log p = softplus(u)
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tailfocus.losses.closed_form import WithSlope

LOG2_E = math.log2(math.e)  # exp(x) = exp2(x * LOG2_E), which is three times as fast on a CPU


def odds_against_every_class(logits: Tensor) -> Tensor:
    """Finite [N, C] -> [N, C]: u for each class, where p = softmax(logits)."""
    log_p = logits.log_softmax(1)
    top = logits.argmax(1, keepdim=True)

    # Every class but the top one has p <= 1/2, so log(1 - p) is safe.
    log_wrong = logits.softmax(1).scatter(1, top, 0.0).neg_().log1p()

    # For the top class, 1 - p is the sum of the others' p.
    top_log_wrong = log_p.scatter(1, top, -math.inf).logsumexp(1, keepdim=True)
    return log_wrong.scatter(1, top, top_log_wrong).sub_(log_p)


def log_loss(odds: Tensor) -> Tensor:
    """-log p. It is softplus(u), but `F.softplus` rounds that to u above a threshold."""
    return -F.logsigmoid(-odds)


def fast_log_loss(odds: Tensor) -> WithSlope:
    """`log_loss` and its derivative, 1 - p."""
    wrong = odds.sigmoid()
    if not is_large_on_cpu(odds):
        return WithSlope(F.softplus(odds, threshold=40), wrong)  # the default of 20 is too coarse for float64

    # softplus calls log1p, which can take ten times as long as log on a CPU. So take -log p, and mend both its ends.
    p = odds.clamp_max(40).neg_().sigmoid_()
    log_p = p.log()
    rounding_error = p.sub_(1).add_(wrong)  # p + (1 - p) - 1: what p gained as it was rounded
    loss = rounding_error.sub_(log_p)
    return WithSlope(loss.clamp_min_(odds), wrong)  # above 40, where p was cut off, the loss is u


def is_large_on_cpu(values: Tensor) -> bool:
    """Whether several cheap operations beat one dear one. On a GPU, or on few values, each call costs the same."""
    return values.is_cpu and (torch.compiler.is_compiling() or values.numel() >= 2000)
