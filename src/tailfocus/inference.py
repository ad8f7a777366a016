"""Running a network for its answers, the same way for validation, testing and prediction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from tailfocus.data.loader import once_each
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.metrics.outputs import Outputs
from tailfocus.models.network import Network


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    """Compute in full float32, whatever the precision of training, so that scores equal those of an exported model."""
    with ExitStack() as settings:
        settings.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":  # where convolutions, and on request products, would still round to TensorFloat-32
            exact = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
            settings.enter_context(exact)
            settings.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        yield


def network_outputs(network: Network, data: ImageSet, device: torch.device) -> Outputs:
    """The logits of every image, with its label. The network is left on `device`, in evaluation mode."""
    logits = _of_every_image(network.to(device).eval(), data, network.size, device)
    return Outputs(logits, torch.from_numpy(data.labels), data.groups)


def with_unseen(outputs: dict[str, Outputs], splits: Splits) -> dict[str, Outputs]:
    """`outputs`, and for a split with twins or group-mates of training images also `<split>_unseen`, without those."""
    unseen = {}
    for split in outputs.keys() & splits.sets.keys():
        is_leaked = splits.leaked(split)
        if is_leaked.any() and not is_leaked.all():
            unseen[f"{split}_unseen"] = outputs[split].only(~is_leaked)
    return outputs | unseen


def network_features(network: Network, data: ImageSet, device: torch.device) -> Tensor:
    """What the head is given for every image: [N, features] on the CPU."""
    return _of_every_image(network.to(device).eval().features, data, network.size, device)


@torch.inference_mode()
def _of_every_image(
    function: Callable[[Tensor], Tensor], data: ImageSet, size: Sequence[int], device: torch.device
) -> Tensor:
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
