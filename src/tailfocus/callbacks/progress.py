"""One progress bar for the whole run."""

from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

from tailfocus.callbacks.finding import callback_of
from tailfocus.callbacks.history import History
from tailfocus.errors import note

LINES_IN_A_LOG = 10


class Progress(ProgressBar):
    """A bar in a terminal. In a log file it is about ten plain lines. Both name the device and the precision."""

    def __init__(self) -> None:
        super().__init__()
        self.enabled = True
        self.bar = tqdm(disable=True)
        self._epochs_shown = 0

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._epochs_shown = len(callback_of(trainer, History).rows)
        self.bar = tqdm(
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            desc=_hardware(trainer),
            unit="step",
            leave=False,
            disable=None if self.enabled else True,  # None hides it outside a terminal
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show_last_epoch(trainer)  # at its own end, its row wasn't written yet

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show_last_epoch(trainer)
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()

    def _show_last_epoch(self, trainer: pl.Trainer) -> None:
        rows = callback_of(trainer, History).rows
        if len(rows) == self._epochs_shown or not self.enabled:
            return
        self._epochs_shown = len(rows)
        row = rows[-1]
        epochs = trainer.max_epochs or 1

        parts = [f"{len(rows)}/{epochs} epochs", f"loss {row['train/loss']:.3f}"]
        if row["val/score"] is not None:
            parts.append(f"val {row['val/score']:.1%}")
        text = ", ".join([*parts, _hardware(trainer)])
        if not self.bar.disable:
            self.bar.set_description(text, refresh=False)
        elif len(rows) == 1 or len(rows) % max(1, epochs // LINES_IN_A_LOG) == 0:
            note(text)


def _hardware(trainer: pl.Trainer) -> str:
    return f"{trainer.strategy.root_device.type} in {trainer.precision}"
