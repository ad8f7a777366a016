"""One progress bar for the whole run."""

from typing import Any, Self

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

from tailfocus.callbacks.finding import callback_of
from tailfocus.callbacks.history import History
from tailfocus.errors import note

LINES_IN_A_LOG = 10
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Progress(ProgressBar):
    """A bar in a terminal. In a log file it is about ten plain lines. Both name the device and the precision.

    With `folds`, the same instance goes to the Trainer of each fold, and then to that of the final network.
    """

    def __init__(self, folds: int | None = None) -> None:
        super().__init__()
        self.folds = folds or 0
        self.enabled = True
        self._bar: tqdm[Any] | None = None
        self._fit = self.folds  # which fit is under way: the folds count from 0, and the final network comes last
        self._steps = 1  # of that fit
        self._epochs_shown = 0

    def at_fold(self, fold: int | None) -> Self:
        """Say which fold the next fit is, or None for the final network."""
        self._fit = self.folds if fold is None else fold
        return self

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._epochs_shown = len(callback_of(trainer, History).rows)
        self._steps = int(trainer.estimated_stepping_batches)
        if self._bar is None:
            self._bar = tqdm(
                total=self.folds + 1,
                initial=self._fits_done(trainer),
                bar_format=BAR_FORMAT,
                leave=False,
                disable=None if self.enabled else True,  # None hides it outside a terminal
            )
        self._bar.set_description_str(self._line(trainer))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.update(self._fits_done(trainer) - self._bar.n)

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show_last_epoch(trainer)  # at its own end, its row wasn't written yet

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._show_last_epoch(trainer)
        if self._fit == self.folds:
            self.on_exception()

    def on_exception(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def _fits_done(self, trainer: pl.Trainer) -> float:
        return self._fit + min(trainer.global_step / self._steps, 0.9999)  # tqdm warns if rounding passes the total

    def _show_last_epoch(self, trainer: pl.Trainer) -> None:
        rows = callback_of(trainer, History).rows
        if len(rows) == self._epochs_shown or not self.enabled or self._bar is None:
            return
        self._epochs_shown = len(rows)
        epochs = trainer.max_epochs or 1

        parts = [f"{len(rows)}/{epochs} epochs", f"loss {rows[-1]['train/loss']:.3f}"]
        if rows[-1]["val/score"] is not None:
            parts.append(f"val {rows[-1]['val/score']:.1%}")
        epochs_a_line = min(epochs, max(1, epochs * (self.folds + 1) // LINES_IN_A_LOG))
        is_first = self._fit == 0 and len(rows) == 1
        if not self._bar.disable:
            self._bar.set_description_str(self._line(trainer, *parts), refresh=False)
        elif is_first or len(rows) % epochs_a_line == 0:
            note(self._line(trainer, *parts))

    def _line(self, trainer: pl.Trainer, *parts: str) -> str:
        hardware = f"{trainer.strategy.root_device.type} in {trainer.precision}"
        if not self.folds:
            return ", ".join([*parts, hardware])
        fit = f"fold {self._fit + 1}/{self.folds}" if self._fit < self.folds else "final network"
        return ", ".join([fit, *parts, hardware])
