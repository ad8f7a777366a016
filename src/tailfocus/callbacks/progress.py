"""One progress bar for the whole run."""

from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

from tailfocus.callbacks.history import History
from tailfocus.errors import note


class Progress(ProgressBar):
    """A bar in a terminal. In a log file it is about ten plain lines."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self.history, self.enabled, self.bar = history, True, tqdm(disable=True)

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        total, hidden = trainer.estimated_stepping_batches, None if self.enabled else True
        self.bar = tqdm(total=total, initial=trainer.global_step, unit="step", leave=False, disable=hidden)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        row, epochs = self.history.rows[-1], trainer.max_epochs or 1
        text = f"{row['epoch'] + 1}/{epochs} epochs, loss {row['train/loss']:.3f}"
        text += "" if row["val/score"] is None else f", val {row['val/score']:.1%}"
        if not self.bar.disable:
            self.bar.set_description(text, refresh=False)
        elif self.enabled and (row["epoch"] + 1) % max(1, epochs // 10) == 0:
            note(text)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()
