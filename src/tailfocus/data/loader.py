"""Whole uint8 batches by one gather each: no workers, and no Python for each image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailfocus.data.sets import ImageSet

Batch = tuple[Tensor, Tensor]

GPU_SHARE = 0.25  # of the free memory, that a split may take


@dataclass
class Loader:
    """`plan()` gives an epoch's positions in `data`, of which each batch takes the next `batch_size`."""

    data: ImageSet
    device: torch.device
    plan: Callable[[], np.ndarray]
    batch_size: int
    batches: int

    def __post_init__(self) -> None:
        self.labels = torch.from_numpy(self.data.labels).to(self.device)
        self.images = self._upload() if self._fits() else None

    def __len__(self) -> int:
        return self.batches

    def __iter__(self) -> Iterator[Batch]:
        plan = self.plan()
        on_device = torch.from_numpy(plan).to(self.device)
        for start in range(0, self.batches * self.batch_size, self.batch_size):
            part = slice(start, start + self.batch_size)
            index = on_device[part]
            yield self._stream(plan[part]) if self.images is None else self.images[index], self.labels[index]

    def _fits(self) -> bool:
        size = len(self.data) * self.data.store[0].nbytes
        return self.device.type == "cuda" and size < GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]

    def _upload(self) -> Tensor:
        images = torch.empty((len(self.data), *self.data.store.shape[1:]), dtype=torch.uint8, device=self.device)
        for start in range(0, len(images), 1024):  # in parts, so that the host never holds a copy of it all
            images[start : start + 1024] = torch.from_numpy(self.data.images(slice(start, start + 1024)))
        return images

    def _stream(self, index: np.ndarray) -> Tensor:
        images = torch.from_numpy(self.data.images(index))
        if self.device.type == "cuda":
            return images.pin_memory().to(self.device, non_blocking=True)  # overlaps the step before
        return images.to(self.device)


def evaluation_batch_size(shape: tuple[int, ...], device: torch.device) -> int:
    """A CPU is fastest when activations stay in its cache; a GPU when it is full."""
    pixels = 2**16 if device.type == "cpu" else 2**22
    return min(max(pixels // (shape[0] * shape[1]), 4), 1024)


def in_order(
    data: ImageSet, network_size: tuple[int, ...], device: torch.device, rank: int = 0, world: int = 1
) -> Loader:
    """Every image once over all ranks. Ranks get equally many batches, of which the last may be empty."""
    size = evaluation_batch_size(network_size, device)
    return Loader(data, device, lambda: np.arange(rank, len(data), world), size, -(-len(data) // (size * world)))
