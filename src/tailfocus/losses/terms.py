"""Building blocks. `odds` are the log-odds of being wrong: high is bad."""

import torch.nn.functional as F
from torch import Tensor


def softplus(odds: Tensor) -> Tensor:
    """-log(probability of being right)"""
    return F.softplus(odds, threshold=40)  # the default of 20 is too coarse for float64


def focal_term(odds: Tensor, gamma: float, detach_weight: bool = False) -> tuple[Tensor, Tensor]:
    """sigmoid(odds)^gamma * softplus(odds), and its derivative.

    Autograd through the power gives NaN for gamma < 1 once the sigmoid reaches 0. This form has no such step.
    """
    wrong = odds.sigmoid()
    focus = wrong.pow(gamma)
    value = softplus(odds).mul_(focus)
    return value, focus.mul_(wrong) if detach_weight else (gamma * value).lerp_(focus, wrong)
