"""Ending a run whose loss is no longer a number."""

from typing import Any

import pytorch_lightning as pl

from tailfocus.errors import Diverged


class StopIfDiverged(pl.Callback):
    """Looks at a `Classifier`'s loss once an epoch, since reading it waits for the device."""

    def on_validation_start(self, trainer: pl.Trainer, module: Any) -> None:
        if trainer.state.fn == "fit":
            self.on_train_epoch_end(trainer, module)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if not module.loss_sum.isfinite():
            raise Diverged(f"the loss turned NaN or infinite in epoch {trainer.current_epoch}; lower optimizer.lr")
