"""Whole batches by one gather each: no workers, and no Python for each image."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from tailfocus.data.sets import ImageSet

Batch = tuple[Tensor, Tensor]  # images [N, C, H, W] and labels [N]

GPU_SHARE = 0.25  # of the free memory, that a split may take
UPLOAD_CHUNK = 1024  # images, so that the host never holds a copy of them all


def to_float(images: Tensor) -> Tensor:
    """uint8 images as floats from 0 to 1. Floats stay as they are."""
    if images.dtype != torch.uint8:
        return images
    return images.float().div_(255)  # on a CPU, `images / 255` takes 25 times as long


def as_targets(labels: Tensor) -> Tensor:
    """Labels [N] or [N, 1] of any type as int64 [N]. Soft targets [N, classes] stay as they are."""
    is_soft = labels.ndim == 2 and labels.shape[1] > 1
    return labels if is_soft else labels.flatten().long()


def from_stored(images: Tensor) -> Tensor:
    """uint8 [N, H, W, C], as images are stored, to floats [N, C, H, W] from 0 to 1. They stay channels-last."""
    return to_float(images.permute(0, 3, 1, 2))


class Loader:
    """Yields batches of float images [N, C, H, W] from 0 to 1 and their labels [N], on `device`.

    Args:
        data: Kept on a GPU whole if it is small enough, and otherwise sent a batch at a time.
        device: Where the batches are needed.
        plan: Called as each epoch starts. It gives the positions in `data` to show, in order.
        batch_size: Each batch takes so many of the plan's positions, or those that are left.
        batches: The length of an epoch.
    """

    def __init__(
        self, data: ImageSet, device: torch.device, plan: Callable[[], np.ndarray], batch_size: int, batches: int
    ) -> None:
        self.data = data
        self.device = device
        self.plan = plan
        self.batch_size = batch_size
        self.batches = batches
        self.labels = torch.from_numpy(data.labels).to(device)
        self.images = self._upload() if self._fits_on_gpu() else None

    def __len__(self) -> int:
        return self.batches

    def __iter__(self) -> Iterator[Batch]:
        plan = self.plan()
        plan_on_device = torch.from_numpy(plan).to(self.device)
        for batch in range(self.batches):
            part = slice(batch * self.batch_size, (batch + 1) * self.batch_size)
            positions = plan_on_device[part]
            images = self._stream(plan[part]) if self.images is None else self.images[positions]
            yield from_stored(images), self.labels[positions]

    def _fits_on_gpu(self) -> bool:
        if self.device.type != "cuda":
            return False
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        return len(self.data) * self.data.store[0].nbytes < GPU_SHARE * free_bytes

    def _upload(self) -> Tensor:
        images = torch.empty((len(self.data), *self.data.store.shape[1:]), dtype=torch.uint8, device=self.device)
        for start in range(0, len(images), UPLOAD_CHUNK):
            part = slice(start, start + UPLOAD_CHUNK)
            images[part] = torch.from_numpy(self.data.images(part))
        return images

    def _stream(self, positions: np.ndarray) -> Tensor:
        images = torch.from_numpy(self.data.images(positions))
        if self.device.type == "cuda":
            return images.pin_memory().to(self.device, non_blocking=True)  # overlaps the step before
        return images.to(self.device)


def evaluation_batch_size(size: Sequence[int], device: torch.device) -> int:
    """For a network that sees images of `size` (height, width). A CPU is fastest within its cache; a GPU when full."""
    pixels = 2**16 if device.type == "cpu" else 2**22
    return min(max(pixels // (size[0] * size[1]), 4), 1024)


def once_each(
    data: ImageSet,
    size: Sequence[int],
    device: torch.device,
    order: np.ndarray | None = None,
    rank: int = 0,
    world: int = 1,
) -> Loader:
    """Every image once, in `order` or else as they are, for a network that sees images of `size`.

    Rank 0 takes the first part of the order, rank 1 the next, and so on. All get equally many batches, so a rank's
    last may be empty.
    """
    if order is None:
        order = np.arange(len(data))
    parts = np.array_split(order, world)
    batch_size = evaluation_batch_size(size, device)
    batches = math.ceil(len(parts[0]) / batch_size)
    return Loader(data, device, lambda: parts[rank], batch_size, batches)
