"""Checkpoints that are recent, whole and safe to load."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from tailfocus.callbacks.best_epoch import BestEpoch, Candidate
from tailfocus.callbacks.finding import callback_of
from tailfocus.callbacks.history import History
from tailfocus.errors import BadInput, note
from tailfocus.runs import tensor_files
from tailfocus.runs.folder import Run

PATIENCE = 30  # train this many times as long as the last save took, before saving again
LONGEST_WAIT = 5.0  # seconds


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes to a temporary folder and then moves the file, which tears across file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        tensor_files.save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return tensor_files.load(Path(path))


class Checkpoints(Checkpoint):
    """Saves into `run` after the first epoch, after the last, and after any other that makes saving worth its time."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._due = 0.0
        self._saved_best: Candidate | None = None

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        start = time.monotonic()
        is_due = trainer.strategy.broadcast(start >= self._due or _is_last_epoch(trainer))  # rank 0 decides
        if not is_due:
            return
        if trainer.is_global_zero:
            self.run.write_history(callback_of(trainer, History).rows)
            best = callback_of(trainer, BestEpoch).best
            if best is not None and best is not self._saved_best:
                tensor_files.save(best._asdict(), self.run.best_checkpoint)
                self._saved_best = best
        trainer.save_checkpoint(self.run.last_checkpoint, weights_only=False)  # that is, with the optimiser's state

        took = time.monotonic() - start
        self._due = time.monotonic() + min(PATIENCE * took, LONGEST_WAIT)

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["finished"] = _is_last_epoch(trainer)
        if trainer.current_epoch == 0:  # better now than when the run has to be resumed
            for name, state in checkpoint.get("callbacks", {}).items():
                if name != BestEpoch.__name__ and not tensor_files.is_plain(state):
                    raise BadInput(f"the state_dict of {name} may hold only tensors and Python's plain values")

    def on_load_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        note(f"Resuming after epoch {checkpoint['epoch']}.")
        if checkpoint["finished"]:  # the run was stopped while it was being scored
            trainer.should_stop = True
            module.load_state_dict(checkpoint["state_dict"])  # under weight averaging the average, as after any fit


def _is_last_epoch(trainer: pl.Trainer) -> bool:
    if trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps:
        return True
    has_minimum_epochs = trainer.current_epoch + 1 >= (trainer.min_epochs or 0)
    has_minimum_steps = trainer.global_step >= (trainer.min_steps or 0)
    return trainer.should_stop and has_minimum_epochs and has_minimum_steps
