"""Scores each epoch, logs it, and remembers the best one."""

import math
import time
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from tailfocus.engine.tracking import scalars
from tailfocus.metrics.correction import Chooser
from tailfocus.metrics.scores import score

COLUMNS = ("accuracy", "balanced_accuracy", "macro_f1", "nll")


class History(pl.Callback):
    """`val/score`, the corrected validation balanced accuracy, picks the epoch. Without enough data the last wins."""

    def __init__(self, classes: list[str], chooser: Chooser) -> None:
        self.classes, self.chooser = classes, chooser
        self.rows: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        self.started = time.monotonic()
        self._outputs: list[tuple[Tensor, Tensor]] = []
        self._validation: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def on_validation_batch_end(
        self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if outputs is not None and not trainer.sanity_checking:
            self._outputs.append((outputs.cpu(), batch[1].cpu()))

    def on_validation_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        by_rank = [self._outputs] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(by_rank, self._outputs)
        self._outputs = []
        logits, labels = (torch.cat(parts) for parts in zip(*(pair for rank in by_rank for pair in rank), strict=True))
        _check_finite(logits.sum().item(), trainer)
        tau, corrected = self.chooser.choose(logits, labels)
        block = score(logits, labels, self.chooser.train_counts, confusion=False)
        self._validation = {**scalars("val", block, self.classes), "val/tau": tau, "val/score": corrected}
        module.log("val/score", corrected, logger=False)  # for callbacks such as EarlyStopping

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        loss, validation, self._validation = module.take_mean_loss(), self._validation, {}
        _check_finite(loss, trainer)
        row = {"epoch": trainer.current_epoch, "train/loss": loss, "lr": float(module.optimizer.param_groups[0]["lr"])}
        for logger in trainer.loggers:
            logger.log_metrics(row | validation, trainer.global_step)
        self.rows.append(row | {f"val/{name}": validation.get(f"val/{name}") for name in (*COLUMNS, "tau", "score")})

        value = validation.get("val/score", -1.0) if self.chooser.enough else -1.0
        if value >= self.best.get("score", -1.0):
            weights = {key: tensor.detach().clone() for key, tensor in module.state_dict().items()}
            self.best = {"epoch": trainer.current_epoch, "score": value, "state_dict": weights}

    def state_dict(self) -> dict[str, Any]:
        # The best weights travel in last.ckpt, so that the two checkpoints can never disagree after a kill.
        return {"rows": self.rows, "best": self.best, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self.best, self.started = state["rows"], state["best"], time.monotonic() - state["seconds"]


def _check_finite(value: float, trainer: pl.Trainer) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(
            f"the loss turned NaN or infinite in epoch {trainer.current_epoch}; lower optimizer.lr"
        )
