"""Optimisers and learning-rate schedules. Those of `torch.optim` work as well, named by `_target_`."""

from tailfocus.optim.muon import Muon
from tailfocus.optim.optimizers import adamw, sgd
from tailfocus.optim.schedules import Cosine, Linear, Schedule, Steps

__all__ = ["Cosine", "Linear", "Muon", "Schedule", "Steps", "adamw", "sgd"]
