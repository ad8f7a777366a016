"""The callbacks that every run has. Those that write to its folder are in `runs/`."""

from tailfocus.callbacks.best_epoch import BestEpoch
from tailfocus.callbacks.class_balance import ClassBalance
from tailfocus.callbacks.divergence import StopIfDiverged
from tailfocus.callbacks.history import History
from tailfocus.callbacks.monitors import CheckMonitors
from tailfocus.callbacks.plateau import DropOnPlateau
from tailfocus.callbacks.progress import Progress

__all__ = ["BestEpoch", "CheckMonitors", "ClassBalance", "DropOnPlateau", "History", "Progress", "StopIfDiverged"]
