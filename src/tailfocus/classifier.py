"""The LightningModule: the training step, and what is logged."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torchmetrics import Metric, MetricCollection

from tailfocus.data.augment import Augmentation
from tailfocus.data.batch_augmentation import BatchAugmentation
from tailfocus.data.loader import Batch, as_targets, to_float
from tailfocus.data.mixing import Mixing
from tailfocus.errors import BadInput
from tailfocus.inference import in_float32
from tailfocus.losses.stock import targets_for
from tailfocus.metrics.class_scores import ClassScores
from tailfocus.metrics.correction import TauChooser
from tailfocus.metrics.loggable import computed, single_numbers
from tailfocus.metrics.names import is_per_class
from tailfocus.metrics.outputs import Outputs

MakeOptimizer = Callable[[Iterable[nn.Parameter]], Optimizer]
MakeScheduler = Callable[[Optimizer, int], Any]


class Classifier(pl.LightningModule):
    """Trains and scores a network on batches of images [N, C, H, W] and labels [N]. uint8 images are divided by 255.

        classifier = Classifier(network, FocalLoss(), classes=["cat", "dog"])
        pl.Trainer(max_epochs=5).fit(classifier, train_loader, val_loader)

    Each epoch it logs `train/loss`, `lr`, `val/score`, `val/tau`, and `val/<name>` for everything in `self.metrics`.
    Callbacks can monitor them all.

    Args:
        network: Any module that maps images to logits [N, classes].
        criterion: Any loss of logits and labels.
        classes: The names, in the order of the logits.
        optimizer: Makes it from the parameters, as `partial(torch.optim.SGD, lr=0.1)` does. By default AdamW.
        scheduler: Makes it from the optimiser and the number of steps of training. It returns what Lightning takes
            as "lr_scheduler": a scheduler to step every epoch, or a dict that says when to step it.
        augment: Changes the training images. A torchvision transform is called on each, anything else on the batch.
        mixing: Mixes the first half of each training batch with the second.
        train_counts: The training images of each class. With them, `val/score` is the balanced accuracy after the
            prior correction; without them, before.
        tau_chooser: Chooses that correction's strength.
        val_groups: The group of each validation image, in their order, so that copies count once as evidence for it.
        metrics: Further torchmetrics by name. They get the logits and the labels.
    """

    def __init__(
        self,
        network: nn.Module,
        criterion: Callable[[Tensor, Tensor], Tensor],
        classes: Sequence[str],
        *,
        optimizer: MakeOptimizer | None = None,
        scheduler: MakeScheduler | None = None,
        augment: Augmentation | None = None,
        mixing: Mixing | None = None,
        train_counts: Sequence[int] | None = None,
        tau_chooser: TauChooser | None = None,
        val_groups: np.ndarray | None = None,
        metrics: Mapping[str, Metric] | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.criterion = criterion
        self.classes = [str(name) for name in classes]
        self.make_optimizer = optimizer or partial(AdamW, lr=1e-3)
        self.make_scheduler = scheduler
        self.augment = None if augment is None else BatchAugmentation(augment)
        self.mixing = mixing
        self.train_counts = None if train_counts is None else [int(count) for count in train_counts]
        self.tau_chooser = tau_chooser or TauChooser()
        self.val_groups = val_groups

        self.metrics = MetricCollection(
            {
                "built_in": ClassScores(self.classes, self.train_counts),
                # Add yours here, such as "auroc": MulticlassAUROC(len(classes)),
                **(metrics or {}),
            },
            compute_groups=False,
        )

        # One `self.log` takes a fifth of a small network's step on a GPU, so the loss is logged once an epoch.
        self.loss_sum = torch.zeros(())
        self.loss_count = torch.zeros(())
        self._last_rate = 0.0

    def forward(self, images: Tensor) -> Tensor:
        """Logits [N, classes] of images [N, C, H, W]."""
        logits = self.network(to_float(images))
        if logits.shape[1:] != (len(self.classes),):
            raise BadInput(f"the network gives {list(logits.shape)} for {len(self.classes)} classes, not [N, classes]")
        return logits

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self.parameters())
        if self.make_scheduler is None:
            return optimizer
        total_steps = int(self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": self.make_scheduler(optimizer, total_steps)}

    # Training

    def training_step(self, batch: Batch) -> Tensor:
        """On a GPU, train.py replays this as a CUDA graph: use no Python value here that changes between steps."""
        images, labels = batch
        images, targets = self.augment_and_mix(images, labels)
        loss = self.compute_loss(images, targets)
        self.loss_sum += loss.detach()
        self.loss_count += 1
        return loss

    def compute_loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """The loss of a batch. `targets` are class indices [N] or, after mixing, each class's share [N, classes]."""
        logits = self(images)
        loss = self.criterion(logits, targets)
        # Add a second term here.
        return loss

    def compile_loss(self) -> None:
        """Compile `compute_loss` alone: checkpoints then keep their keys, and augmentation its random numbers."""
        torch.compiler.reset()  # or a sweep's ninth variant would silently run uncompiled
        self.compute_loss = torch.compile(self.compute_loss, dynamic=False)  # type: ignore[method-assign]

    def augment_and_mix(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A training batch as the network and the loss take it. It stays float32 under mixed precision."""
        images = to_float(images)
        targets = as_targets(labels)
        with torch.autocast(self.device.type, enabled=False):
            if self.augment is not None:
                images = self.augment(images)
            if self.mixing is not None:
                images, targets = self.mixing(images, targets, len(self.classes))
        return images, targets_for(self.criterion, targets, len(self.classes))

    def on_train_start(self) -> None:
        self.loss_sum = torch.zeros((), device=self.device)
        self.loss_count = torch.zeros((), device=self.device)

    def on_train_epoch_start(self) -> None:
        self.loss_sum.zero_()  # in place, since a CUDA graph adds to these very tensors
        self.loss_count.zero_()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._last_rate = self.trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_epoch_end(self) -> None:
        self.log("train/loss", self.loss_sum / self.loss_count, sync_dist=True, prog_bar=True)
        self.log("lr", self._last_rate)

    # Validation, testing and prediction

    def predict_step(self, batch: Tensor | Sequence[Tensor], batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """Raw logits [N, classes] in float32, for images or for (images, labels)."""
        images = batch if isinstance(batch, Tensor) else batch[0]
        if len(images) == 0:  # a rank's last batch may be empty
            return torch.empty(0, len(self.classes), device=self.device)
        with in_float32(self.device):
            return self(images)

    def validation_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        if dataloader_idx > 0:
            raise BadInput("Classifier scores one DataLoader at a time; call validate or test for each")
        images, labels = batch
        logits = self.predict_step(images)
        metrics = self.metrics if len(images) else self.metrics["built_in"]  # few others can take an empty batch
        with in_float32(self.device):
            metrics.update(logits, as_targets(labels))
        return logits

    def test_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        return self.validation_step(batch, batch_idx, dataloader_idx)

    def on_validation_start(self) -> None:
        if self.trainer.world_size > 1:  # every rank must score the network that rank 0 saves
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def on_test_start(self) -> None:
        self.on_validation_start()

    def on_validation_epoch_end(self) -> None:
        scores = computed(self.metrics, self.classes)
        if self.train_counts is None:
            scores["score"] = scores["balanced_accuracy"]
        else:
            logits, labels, _ = self.outputs
            groups = None if self.val_groups is None else self.val_groups[: len(labels)]
            correction, scores["score"] = self.tau_chooser.choose(Outputs(logits, labels, groups), self.train_counts)
            scores["tau"] = correction.tau
        self.log_scores("val", scores)

    def on_test_epoch_end(self) -> None:
        self.log_scores("test", computed(self.metrics, self.classes))

    @property
    def outputs(self) -> Outputs:
        """The logits and labels of the last validation or test."""
        return self.metrics["built_in"].outputs  # type: ignore[return-value]

    def added_scores(self, outputs: Outputs) -> dict[str, float]:
        """What the metrics that you added make of `outputs`, as far as they are defined."""
        scores: dict[str, Any] = {}
        for name, metric in self.metrics.items():
            if name != "built_in":
                scores |= MetricCollection({name: metric.clone().cpu()})(outputs.logits, outputs.labels)
        return {name: value for name, value in single_numbers(scores, self.classes).items() if math.isfinite(value)}

    def log_scores(self, split: str, scores: Mapping[str, float]) -> None:
        """Log each as `<split>/<name>`. All ranks have the same values."""
        per_class = {}
        for name, number in scores.items():
            value = torch.tensor(number, dtype=torch.float64)  # `self.log` would round a float to float32
            if is_per_class(name) and self.trainer.state.fn == "fit":
                per_class[f"{split}/{name}"] = value
            else:
                self.log(f"{split}/{name}", value)

        # With 100 classes, `self.log` would take longer over these than a GPU takes over the epoch.
        if per_class and not self.trainer.sanity_checking:
            self.trainer.callback_metrics.update(per_class)
            row = {name: value.item() for name, value in per_class.items()}
            for logger in self.loggers:
                logger.log_metrics(row | {"epoch": self.current_epoch}, step=self.global_step - 1)
