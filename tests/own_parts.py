"""What a user might write and name by `_target_`, with the slips that a user might make."""

import random

import numpy as np
import pytorch_lightning as pl
import torch
from torch import nn

from tailfocus.losses import CrossEntropyLoss
from tailfocus.models.convnet import ConvNet


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, images):
        return images * self.factor


class Dimmed:
    def __call__(self, images):
        return images * (1 - random.Random(int(images.sum())).random() / 10)


class FailsLater(CrossEntropyLoss):
    def forward(self, logits, target):
        raise ValueError("a slip of my own")


class FailsAtOnce(nn.Module):
    def __init__(self):
        raise ValueError("a slip of my own")


class LearnedTemperature(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, logits, target):
        return nn.functional.cross_entropy(logits * self.scale, target)


class IgnoresNumClasses(nn.Sequential):
    def __init__(self, **kwargs):
        super().__init__(nn.Flatten(), nn.Linear(64, 1000))


class Whole(nn.Sequential):
    def __init__(self, channels, size, num_classes):
        super().__init__(nn.Flatten(), nn.Linear(channels * size[0] * size[1], num_classes))


class PassesOn(ConvNet):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class Spy(pl.Callback):
    """Keeps what it sees in its class, since Hydra makes the instance."""

    scored, labels, rates = {}, [], []

    def __init__(self):
        Spy.scored, Spy.labels, Spy.rates = {}, [], []

    def on_train_batch_start(self, trainer, *_):
        Spy.rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    def on_validation_batch_end(self, trainer, module, outputs, batch, *_):
        Spy.scored[trainer.current_epoch] = {name: value.clone() for name, value in module.state_dict().items()}
        Spy.labels += batch[1].tolist()


class KeepsAnArray(pl.Callback):
    def state_dict(self):
        return {"best": np.float64(1)}


class WatchesGradients(pl.Callback):
    largest = []  # noqa: RUF012

    def __init__(self):
        WatchesGradients.largest = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.largest.append(max(each.grad.abs().max().item() for each in module.parameters()))
