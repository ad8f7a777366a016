"""The `callbacks` group, and `+trainer.callbacks=[...]`."""

from pathlib import Path

import pytorch_lightning as pl
from pytorch_lightning.callbacks import (
    BatchSizeFinder,
    EarlyStopping,
    LearningRateFinder,
    ModelCheckpoint,
    StochasticWeightAveraging,
    Timer,
)

from tailfocus.callbacks import CheckMonitors
from tailfocus.config.checks import check_monitor
from tailfocus.config.instantiate import build
from tailfocus.config.settings import Config
from tailfocus.devices import device_type
from tailfocus.errors import BadInput

USERS_CHECKPOINTS = "checkpoints/model_checkpoint"  # apart from the run's own last.ckpt and best.ckpt


def make_callbacks(config: Config, has_validation: bool, folder: Path | None = None) -> list[pl.Callback]:
    """The callbacks that the config asks for. A `ModelCheckpoint` with no `dirpath` writes into the run's `folder`."""
    named = config["callbacks"] or {}
    if not isinstance(named, dict):
        raise BadInput("callbacks must be options, as in callbacks=[early_stopping,ema]")
    nodes = [(f"callbacks.{name}", node) for name, node in named.items()]
    listed = config["trainer"].get("callbacks") or []
    nodes += [("trainer.callbacks", node) for node in (listed if isinstance(listed, list) else [listed])]

    facts: Config = {"device": device_type(config["trainer"]["accelerator"])}
    if folder is not None:
        facts["dirpath"] = folder / USERS_CHECKPOINTS
    callbacks = [build(name, node, **facts) for name, node in nodes if node]
    for callback in callbacks:
        if config["data"]["folds"] and isinstance(callback, EarlyStopping | Timer):
            raise BadInput(
                f"under data.folds every network uses its last epoch, so {type(callback).__name__} is refused"
            )
        _check(callback, has_validation)
    return [CheckMonitors(), *callbacks] if callbacks else []


def _check(callback: object, has_validation: bool) -> None:
    name = type(callback).__name__
    if not isinstance(callback, pl.Callback):
        raise BadInput(f"{name} is not a pytorch_lightning.Callback")
    if isinstance(callback, StochasticWeightAveraging):
        raise BadInput(f"{name} takes over the schedule, and validates other weights than it keeps; use callbacks=ema")
    if isinstance(callback, BatchSizeFinder | LearningRateFinder):
        raise BadInput(f"{name} would train inside the run and spoil it; search with a sweep")
    if isinstance(callback, EarlyStopping | ModelCheckpoint) and callback.monitor:
        check_monitor(name, callback.monitor, callback.mode, has_validation)
