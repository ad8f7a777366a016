"""Running a network for its answers, the same way for validation, testing and prediction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from tailfocus.data.loader import once_each
from tailfocus.data.sets import ImageSet


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    """Compute in full float32, whatever the precision of training, so that scores equal those of an exported model."""
    with ExitStack() as settings:
        settings.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":  # where cuDNN would still round to TensorFloat-32
            exact = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
            settings.enter_context(exact)
        yield


@torch.inference_mode()
def outputs(function: Callable[[Tensor], Tensor], data: ImageSet, size: Sequence[int], device: torch.device) -> Tensor:
    """`function` of every image, as [N, width] on the CPU.

    Args:
        function: A network in evaluation mode on `device`, or a part of one.
        data: The images.
        size: The height and width that the network works at.
        device: Where it runs.
    """
    result = torch.empty(0)
    done = 0
    for images, _ in once_each(data, size, device):
        with in_float32(device):
            part = function(images)
        if done == 0:  # filled in place: small results kept between large activations fragment the heap
            result = torch.empty(len(data), part.shape[1])
        result[done : done + len(part)] = part
        done += len(part)
    return result
