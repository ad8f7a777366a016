"""Checkpoints that are recent, whole and safe to load."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from tailfocus.callbacks.history import History
from tailfocus.runs.tensor_files import load, save
from tailfocus.errors import exit_on_signals

PATIENCE = 30  # train this many times as long as the last save took, before saving again
LONGEST_WAIT = 5.0  # seconds


class SafeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load(Path(path))


class Checkpoints(Checkpoint):
    """Saves at the end of the first epoch, of the last, and of any other that makes saving worth its time."""

    def __init__(self, last: Path, best: Path, history: History, write_history: Callable[[list[Any]], None]) -> None:
        self.last, self.best, self.history, self.write_history = last, best, history, write_history
        self.due, self.best_epoch = 0.0, -1

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        exit_on_signals()  # in place of Lightning's handler, which exits with status 0

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["finished"] = _is_last_epoch(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        start = time.monotonic()
        if not trainer.strategy.broadcast(start >= self.due or _is_last_epoch(trainer)):
            return
        if trainer.is_global_zero:
            # These go first: once last.ckpt says "finished", nothing writes them again.
            self.write_history(self.history.rows)
            if self.best_epoch != self.history.best["epoch"]:
                save(self.history.best, self.best)
                self.best_epoch = self.history.best["epoch"]
        trainer.save_checkpoint(self.last, weights_only=False)  # here that means "with the optimiser's state"
        self.due = time.monotonic() + min(PATIENCE * (time.monotonic() - start), LONGEST_WAIT)


def _is_last_epoch(trainer: pl.Trainer) -> bool:
    return trainer.should_stop or trainer.global_step >= trainer.estimated_stepping_batches
