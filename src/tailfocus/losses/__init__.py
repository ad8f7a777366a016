"""Losses for rare classes. This package needs only torch."""

from tailfocus.losses.base import Criterion
from tailfocus.losses.cross_entropy import CrossEntropyLoss
from tailfocus.losses.focal import FocalLoss
from tailfocus.losses.focal_alt import FocalLossAlt
from tailfocus.losses.focal_softmax import SoftmaxFocalLoss
from tailfocus.losses.ldam import LDAMLoss
from tailfocus.losses.logit_adjusted import LogitAdjustedLoss
from tailfocus.losses.vs import VSLoss

__all__ = [
    "Criterion",
    "CrossEntropyLoss",
    "FocalLoss",
    "FocalLossAlt",
    "LDAMLoss",
    "LogitAdjustedLoss",
    "SoftmaxFocalLoss",
    "VSLoss",
]
