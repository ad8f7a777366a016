"""One row of logged values an epoch, as in history.csv."""

import time
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint

from tailfocus.metrics.names import is_built_in

Row = dict[str, Any]

VALIDATION_COLUMNS = ("val/accuracy", "val/balanced_accuracy", "val/macro_f1", "val/nll", "val/tau", "val/score")


class History(Checkpoint):
    """Keeps the main scores of each epoch, and whatever else the module logs. It also times the training.

    It is a `Checkpoint` because Lightning calls those after the module has logged the epoch's loss.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._started = time.monotonic()
        self._validation: Row = {}

    @property
    def seconds(self) -> float:
        """Of training so far, over all attempts."""
        return time.monotonic() - self._started

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.sanity_checking:
            return
        logged = {name: value for name, value in trainer.callback_metrics.items() if name.startswith("val/")}
        kept = [name for name in logged if name in VALIDATION_COLUMNS or not is_built_in(name.removeprefix("val/"))]
        self._validation = {name: float(logged[name]) for name in kept}
        if trainer.state.fn == "validate":  # the last weights, scored after `fit`
            self.rows[-1] |= self._validation

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        logged = {name: float(value) for name, value in trainer.callback_metrics.items() if not name.startswith("val/")}
        row = {"epoch": trainer.current_epoch, "train/loss": None, "lr": None, **dict.fromkeys(VALIDATION_COLUMNS)}
        self.rows.append(row | self._validation | logged)
        self._validation = {}

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self._started = time.monotonic() - state_dict["seconds"]
