"""Which epoch's weights a run keeps."""

from typing import Any, NamedTuple

import pytorch_lightning as pl
from torch import Tensor

from tailfocus.errors import BadInput
from tailfocus.metrics.correction import MIN_PER_CLASS, enough_to_choose


class Candidate(NamedTuple):
    """An epoch's weights. `score` is None if there was too little validation data to judge them by."""

    epoch: int
    score: float | None
    state_dict: dict[str, Tensor]


class BestEpoch(pl.Callback):
    """Keeps the weights with the highest `val/score`. Without enough validation data to choose on, the last ones."""

    def __init__(self) -> None:
        self.best: Candidate | None = None
        self._scored_at_step: int | None = None
        self._being_scored: dict[str, Tensor] = {}

    def on_validation_batch_start(
        self, trainer: pl.Trainer, module: pl.LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        # Copied now, not afterwards: weight averaging swaps its weights in for the validation alone.
        if batch_idx == 0:
            self._being_scored = _copied_weights(module)

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        weights, self._being_scored = self._being_scored, {}
        if trainer.sanity_checking:
            return
        self._scored_at_step = trainer.global_step
        score = None
        if enough_to_choose(module.outputs.labels, len(module.classes)):
            score = float(trainer.callback_metrics["val/score"])
        if score is None or self.best is None or self.best.score is None or score >= self.best.score:
            self.best = Candidate(trainer.current_epoch, score, weights)

    def select(self, trainer: pl.Trainer, module: pl.LightningModule, data: pl.LightningDataModule) -> Candidate:
        """After `fit`: let the last weights compete, load the winner into `module`, and return it."""
        if trainer.global_step == 0:
            raise BadInput("training was stopped before its first step, so there is nothing to keep")
        # Lightning has moved on to an epoch that never runs. What is logged from here on belongs to the last one.
        epochs: Any = trainer.fit_loop.epoch_progress.current
        epochs.completed = epochs.processed - 1

        if trainer.enable_validation and self._scored_at_step != trainer.global_step:
            trainer.validate(module, datamodule=data, verbose=False)
        if self.best is None or self._scored_at_step != trainer.global_step:  # there is no validation
            self.best = Candidate(trainer.current_epoch, None, _copied_weights(module))
        module.load_state_dict(self.best.state_dict)
        return self.best

    @property
    def reason(self) -> str:
        """Why that epoch, in words."""
        if self._scored_at_step is None:
            return "the last, since there is no validation data"
        if self.best is None or self.best.score is None:
            return f"the last, since a class has fewer than {MIN_PER_CLASS} validation images: too few to choose on"
        return "the best on validation data"

    def state_dict(self) -> dict[str, Any]:
        # The best weights travel in last.ckpt, so that the two checkpoints can never disagree after a kill.
        return {"best": self.best and self.best._asdict(), "scored_at_step": self._scored_at_step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"] and Candidate(**state_dict["best"])
        self._scored_at_step = state_dict["scored_at_step"]


def _copied_weights(module: pl.LightningModule) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in module.state_dict().items()}
