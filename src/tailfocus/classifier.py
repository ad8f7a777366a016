"""The LightningModule, with the one training step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim import Optimizer

from tailfocus.data.loader import Batch
from tailfocus.data.module import ImageData
from tailfocus.cuda_graph.captured_step import CapturedStep, why_not_captured
from tailfocus.inference import in_float32
from tailfocus.optim.schedules import Schedule
from tailfocus.errors import note
from tailfocus.losses import Criterion
from tailfocus.losses.weighting import Weighting
from tailfocus.models.network import Network

HALF = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Classifier(pl.LightningModule):
    """Optimises by hand, so that the whole step is one function that a GPU can capture and replay."""

    def __init__(
        self,
        network: Network,
        criterion: Criterion,
        optimizer: Callable[[Network], Optimizer],
        schedule: Schedule,
        data: ImageData,
        weighting: Weighting | None = None,
        gradient_clip_val: float | None = None,
        capture: bool = True,
        compile: bool = False,
    ) -> None:
        super().__init__()
        if gradient_clip_val is not None and not gradient_clip_val > 0:
            raise ValueError(f"gradient_clip_val must be above 0, or null, not {gradient_clip_val}")
        self.automatic_optimization = False
        self.network, self.criterion, self.optimizer = network, criterion, optimizer(network)
        self.schedule, self.data, self.weighting, self.clip = schedule, data, weighting, gradient_clip_val
        self.capture = capture
        if compile:
            torch.compiler.reset()  # or a sweep's ninth variant would silently run uncompiled
        # Only this function is compiled: checkpoints keep their keys, and augmentation its random numbers.
        self.batch_loss = torch.compile(self._batch_loss, dynamic=False) if compile else self._batch_loss
        self.rebalance(None if weighting is None else weighting.at(0))

    def configure_optimizers(self) -> Optimizer:
        return self.optimizer

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def _batch_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.criterion(self.network(images), targets)

    def step(self, optimizer: Any, images: Tensor, labels: Tensor) -> None:
        """Fixed shapes, no wait for the device, and whatever changes over time is a tensor changed in place."""
        autocast = partial(torch.autocast, self.device.type, self.half_type, cache_enabled=False)
        with autocast(enabled=False):  # Lightning's autocast would also cover augmentation and the optimiser
            images, targets = self.data.prepare(images, labels)
            with autocast(enabled=self.half_type is not None):
                loss = self.batch_loss(images, targets)
            self.manual_backward(loss)
            if self.clip:
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.clip)
            optimizer.step()
            self.optimizer.zero_grad()
            self.loss_sum += loss.detach()

    def on_train_start(self) -> None:
        """Runs after a checkpoint is restored, so the step is captured with the restored tensors."""
        self.half_type = HALF.get(self.trainer.precision)
        self.total_steps = int(self.trainer.estimated_stepping_batches)
        self.loss_sum, self.steps_summed = torch.zeros((), device=self.device), 0
        for group in self.optimizer.param_groups:
            group["lr"] = torch.tensor(float(group["initial_lr"]), device=self.device)
        obstacle = why_not_captured(self.trainer) if self.capture else None
        if obstacle and self.device.type != "cpu":
            note(f"The step runs without a CUDA graph, because of {obstacle}.")
        self.captured = None
        if self.capture and not obstacle:
            self.captured = CapturedStep(partial(self.step, self.optimizer), self.changed_by_step)

    def changed_by_step(self) -> list[Tensor]:
        state = [value for each in self.optimizer.state.values() for value in each.values() if torch.is_tensor(value)]
        return [*self.parameters(), *self.buffers(), self.loss_sum, *state]

    def rebalance(self, weights: Tensor | None) -> None:
        self.class_weights = weights
        self.criterion.set_balance(torch.from_numpy(self.data.seen_counts()), weights)

    def training_step(self, batch: Batch) -> None:
        factor = self.schedule.factor(self.global_step, self.total_steps)
        for group in self.optimizer.param_groups:
            group["lr"].fill_(group["initial_lr"] * factor)
        # Counted at the step's end, so that even a run of one step reaches its deferred weights.
        weights = self.weighting.at((self.global_step + 0.999) / self.total_steps) if self.weighting else None
        if weights is not self.class_weights:
            self.rebalance(weights)

        counting_optimizer: Any = self.optimizers()
        if self.captured and self.captured.replay(*batch):
            counting_optimizer.step()  # there are no gradients left, so this only advances `global_step`
        else:
            self.step(counting_optimizer, *batch)
        self.steps_summed += 1

    def take_mean_loss(self) -> float:
        """The mean loss since the last call. Reading it waits for the device, so do it once an epoch."""
        mean = self.trainer.strategy.reduce(self.loss_sum / self.steps_summed).item()
        self.loss_sum.zero_()
        self.steps_summed = 0
        return mean

    def on_validation_start(self) -> None:
        if self.trainer.world_size > 1:  # every rank must score the network that rank 0 saves
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def validation_step(self, batch: Batch) -> Tensor | None:
        return in_float32(self.network, batch[0]) if len(batch[0]) else None
