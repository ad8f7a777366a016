"""How one callback finds another."""

from typing import TypeVar

import pytorch_lightning as pl

SomeCallback = TypeVar("SomeCallback", bound=pl.Callback)


def callback_of(trainer: pl.Trainer, kind: type[SomeCallback]) -> SomeCallback:
    """The Trainer's callback of this class."""
    return next(callback for callback in trainer.callbacks if isinstance(callback, kind))  # type: ignore[attr-defined]
