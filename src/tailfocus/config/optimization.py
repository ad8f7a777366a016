"""The `optimizer` and `schedule` groups."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import pytorch_lightning as pl
from torch import nn
from torch.optim import LBFGS, Optimizer, SparseAdam
from torch.optim.lr_scheduler import CyclicLR, ReduceLROnPlateau

from tailfocus.callbacks import DropOnPlateau
from tailfocus.classifier import MakeOptimizer, MakeScheduler
from tailfocus.config.checks import check_monitor
from tailfocus.config.instantiate import build, call, locate, named_parameters
from tailfocus.config.settings import Config
from tailfocus.errors import BadInput
from tailfocus.optim.optimizers import leave_unscaling_to_lightning


class Optimization(NamedTuple):
    """What `Classifier` takes as `optimizer` and `scheduler`, and any callback that the schedule needs."""

    optimizer: MakeOptimizer
    scheduler: MakeScheduler | None
    callbacks: list[pl.Callback]


def make_optimization(config: Config, network: nn.Module, has_validation: bool) -> Optimization:
    """Lightning makes the optimiser only as `fit` starts, so it is tried out here: a slip then leaves no run behind."""
    make_optimizer = partial(_optimizer, config["optimizer"], network)
    trial_optimizer = make_optimizer(network.parameters())
    if isinstance(trial_optimizer, LBFGS | SparseAdam):
        raise BadInput(f"optimizer: {type(trial_optimizer).__name__} can't take dense, channels-last gradients")
    if not config["schedule"]:
        return Optimization(make_optimizer, None, [])

    target = locate("schedule", config["schedule"])
    arguments = dict(target.keywords)
    if target.func is ReduceLROnPlateau:
        natural_monitor = "val/score" if arguments.get("mode") == "max" else "val/nll"
        monitor = arguments.pop("monitor", natural_monitor)
        check_monitor("schedule", monitor, arguments.get("mode", "min"), has_validation)
        call("schedule", ReduceLROnPlateau, arguments, optimizer=trial_optimizer)
        return Optimization(make_optimizer, None, [DropOnPlateau(monitor, **arguments)])

    counts_steps = "total_steps" in named_parameters(target.func) or target.func is CyclicLR
    interval = arguments.pop("interval", "step" if counts_steps else "epoch")
    if interval not in ("step", "epoch") or (counts_steps and interval == "epoch"):
        raise BadInput(f"schedule.interval must be {'step' if counts_steps else 'step or epoch'}, not {interval!r}")

    if "steps_per_epoch" in arguments or "epochs" in arguments:
        raise BadInput("schedule is told the length of training; remove its epochs and steps_per_epoch")

    def make_scheduler(optimizer: Optimizer, total_steps: int) -> dict[str, Any]:
        scheduler = call("schedule", target.func, arguments, optimizer=optimizer, total_steps=total_steps)
        return {"scheduler": scheduler, "interval": interval}

    make_scheduler(trial_optimizer, total_steps=1000)
    return Optimization(make_optimizer, make_scheduler, [])


def _optimizer(node: Config, network: nn.Module, parameters: Iterable[nn.Parameter]) -> Optimizer:
    """Ours ask for the `network`, and torch's for `params`."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    optimizer = build("optimizer", node, network=network, params=trainable)

    covered = {*network.parameters(), *(each for group in optimizer.param_groups for each in group["params"])}
    if others := [parameter for parameter in trainable if parameter not in covered]:  # such as a loss's own
        optimizer.add_param_group({"params": others})
    return leave_unscaling_to_lightning(optimizer)
