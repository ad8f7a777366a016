"""Small things for tests that use a Trainer of their own."""

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CLASSES = ["red", "green", "blue"]


def trainer(**arguments):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    defaults = {"accelerator": "cpu", "devices": 1, "max_epochs": 2, "enable_model_summary": False}
    return pl.Trainer(**quiet | defaults | arguments)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 4 * 4, 3))


def images_and_labels(count=48, seed=0):
    """uint8 noise in which the label's channel is a little brighter."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 3
    noise = torch.randint(200, (count, 3, 6, 6), generator=generator)
    return (noise + 30 * nn.functional.one_hot(labels, 3)[:, :, None, None]).byte(), labels


def loader(count=48, batch_size=8, seed=0, floats=True):
    images, labels = images_and_labels(count, seed)
    return DataLoader(TensorDataset(images / 255 if floats else images, labels), batch_size)
