"""`ReduceLROnPlateau` for runs that resume."""

from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau

from tailfocus.callbacks.finding import callback_of
from tailfocus.callbacks.history import VALIDATION_COLUMNS, History
from tailfocus.errors import BadInput


class DropOnPlateau(Checkpoint):
    """Steps a `ReduceLROnPlateau(**arguments)` on the column `monitor` of the history, whenever it has a value.

    Lightning would step it after the checkpoint is saved, and not at all in the first epoch after resuming.
    """

    def __init__(self, monitor: str, **arguments: Any) -> None:
        self.monitor = monitor
        self.arguments = arguments
        self._state: dict[str, Any] = {}

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        row = callback_of(trainer, History).rows[-1]
        was_validated = any(row[column] is not None for column in VALIDATION_COLUMNS)
        if self.monitor.startswith("val/") and not was_validated:
            return
        value = row.get(self.monitor, trainer.callback_metrics.get(self.monitor))
        if value is None:
            raise BadInput(f"schedule.monitor is {self.monitor}, which isn't logged; try one of {', '.join(row)}")

        scheduler = ReduceLROnPlateau(trainer.optimizers[0], **self.arguments)
        if self._state:
            scheduler.load_state_dict(self._state)
        scheduler.step(float(value))
        self._state = scheduler.state_dict()

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict
