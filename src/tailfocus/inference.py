"""Running a network on uint8 images, the same way for validation, testing and prediction."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor

from tailfocus.data.augment import to_float
from tailfocus.data.loader import in_order
from tailfocus.data.sets import ImageSet
from tailfocus.models.network import Network


@torch.inference_mode()
def in_float32(function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    # cuDNN would otherwise round to TensorFloat-32, and a GPU's predictions would differ from an export's.
    exact = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with torch.autocast(images.device.type, enabled=False), exact if images.is_cuda else nullcontext():
        return function(to_float(images))


def outputs(network: Network, data: ImageSet, features: bool = False) -> Tensor:
    """Every image's logits or features, on the CPU."""
    result, done = torch.empty(0), 0
    for images, _ in in_order(data, network.size, network.mean.device):
        part = in_float32(network.features if features else network, images)
        # Filled in place: small results kept between large activations fragment the heap.
        result = result if done else torch.empty(len(data), part.shape[1])
        result[done : done + len(part)] = part
        done += len(part)
    return result
