"""What rules out a replay before any step is taken."""

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden

from tailfocus.cuda_graph.optimizers import is_capturable
from tailfocus.errors import note

GRAPH_DEVICES = ("cuda",)
HOOKS_INSIDE_THE_STEP = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")


def say_uncaptured(reason: str) -> None:
    """Tell the user why training is slower than it could be."""
    note(f"The step runs without a CUDA graph, because {reason}.")


def obstacle(trainer: pl.Trainer) -> str | None:
    """Why this Trainer's step can't be replayed, or None if nothing speaks against it."""
    device = trainer.strategy.root_device.type
    if device not in GRAPH_DEVICES:
        return f"the device is {device}"
    if not trainer.lightning_module.automatic_optimization:
        return "the module optimises by hand"
    for hook in ("optimizer_step", "optimizer_zero_grad"):
        if is_overridden(hook, trainer.lightning_module):
            return f"the module has an {hook} of its own"
    if trainer.precision == "16-mixed":
        return "float16's loss scaling waits for the device"
    if trainer.accumulate_grad_batches != 1:
        return "gradients are accumulated"
    if torch.is_anomaly_enabled():
        return "anomaly detection is on"
    for optimizer in trainer.optimizers:
        if not is_capturable(optimizer):
            return f"{type(optimizer).__name__} may read its rate or its count of steps on the host"
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        for hook in HOOKS_INSIDE_THE_STEP:
            if is_overridden(hook, callback, parent=pl.Callback):
                return f"a replay would skip {type(callback).__name__}.{hook}"
    return None


def has_transfer_hooks(trainer: pl.Trainer) -> bool:
    """Whether the module or the DataModule does something of its own as a batch moves to the device."""
    owners = [trainer.lightning_module, trainer.datamodule]  # type: ignore[attr-defined]
    hooks = ("transfer_batch_to_device", "on_after_batch_transfer")
    return any(is_overridden(hook, owner) for owner in owners for hook in hooks)
