"""The DataModule: what training sees, and in which order."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from tailfocus.data.loader import Batch, Loader, in_order
from tailfocus.data.mixing import Mixing
from tailfocus.data.sampling import Sampling, shard
from tailfocus.data.sets import Splits


class ImageData(pl.LightningDataModule):
    """`batch_size` counts the images of one optimiser step over all devices. It never holds the test split."""

    trainer: Any

    def __init__(
        self,
        splits: Splits,
        augment: Callable[[Tensor], Tensor],
        sampling: Sampling,
        mixing: Mixing | None,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        if batch_size < 2:
            raise ValueError(f"batch_size must be at least 2, not {batch_size}")
        self.train, self.val, self.counts = splits.sets["train"], splits.sets.get("val"), np.array(splits.counts())
        self.augment, self.sampling, self.mixing, self.seed = augment, sampling, mixing, seed
        self.partners = Sampling(max(sampling.q, mixing.partner_q if mixing else 0))  # never undoes the sampling
        self.batch_size = min(batch_size, len(self.train))
        self.steps = -(-len(self.train) // self.batch_size)

    def seen_counts(self) -> np.ndarray:
        """The label weight of each class in an epoch, after sampling and mixing."""
        prior = self.sampling.prior(self.counts)
        if self.mixing:
            prior += self.mixing.partner_share * (self.partners.prior(self.counts) - prior)
        return prior * len(self.train)

    def prepare(self, images: Tensor, labels: Tensor) -> Batch:
        """A training batch as the network and the loss take it. Runs inside the captured step."""
        images = self.augment(images)
        return self.mixing(images, labels, len(self.counts)) if self.mixing else (images, labels)

    def plan(self, epoch: int, rank: int, world: int) -> np.ndarray:
        """[steps, images]: one rank's batches. When mixing, the second half of each holds the partners."""
        pool = shard(self.train.labels, rank, world, np.random.default_rng([self.seed, epoch]))
        rng, sizes = np.random.default_rng([self.seed, epoch, rank + 1]), self.counts[self.train.labels[pool]]
        count = self.steps * -(-self.batch_size // world)
        samplers = [self.sampling, self.partners] if self.mixing else [self.sampling]
        return np.hstack([sampler.draw(pool, sizes, count, rng).reshape(self.steps, -1) for sampler in samplers])

    def train_dataloader(self) -> Loader:
        trainer = self.trainer
        rank, world = trainer.global_rank, trainer.world_size

        def start_epoch() -> np.ndarray:
            epoch = 0 if trainer.overfit_batches else trainer.current_epoch
            # Augmentation and dropout follow (seed, epoch, rank) too, which makes resuming exact.
            torch.manual_seed(int(np.random.SeedSequence([self.seed, epoch, rank]).generate_state(1)[0]))
            return self.plan(epoch, rank, world).ravel()

        size = self.plan(0, rank, world).shape[1]
        return Loader(self.train, trainer.strategy.root_device, start_epoch, size, self.steps)

    def val_dataloader(self) -> Loader | list[Loader]:
        if self.val is None:
            return []
        trainer = self.trainer
        size, device = trainer.lightning_module.network.size, trainer.strategy.root_device
        return in_order(self.val, size, device, trainer.global_rank, trainer.world_size)
