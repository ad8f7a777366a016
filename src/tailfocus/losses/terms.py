"""Building blocks. `odds` are the log-odds of being wrong: high is bad."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_term(odds: Tensor) -> tuple[Tensor, Tensor]:
    """softplus(odds), which is -log(probability of being right), and its derivative."""
    wrong = odds.sigmoid()
    if not odds.is_cpu or (odds.numel() < 2000 and not torch.compiler.is_compiling()):
        return F.softplus(odds, threshold=40), wrong  # the default of 20 is too coarse for float64
    # torch's log1p can take ten times as long as its log on a CPU. (right - 1) + wrong is what rounding `right` lost.
    right = odds.clamp(max=40).neg_().sigmoid_()
    log_right = right.log()
    return right.sub_(1).add_(wrong).sub_(log_right).clamp_min_(odds), wrong


def focal_term(odds: Tensor, gamma: float, detach_weight: bool = False) -> tuple[Tensor, Tensor]:
    """sigmoid(odds)^gamma * softplus(odds), and its derivative.

    Autograd through the power gives NaN for gamma < 1 once the sigmoid reaches 0. This form has no such step.
    """
    value, wrong = log_term(odds)
    focus = wrong.pow(gamma)
    value.mul_(focus)
    return value, focus.mul_(wrong) if detach_weight else (gamma * value).lerp_(focus, wrong)
