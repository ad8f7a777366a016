"""Checks of the losses' arguments and inputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tailfocus.errors import BadInput

PerClass = Sequence[float] | Tensor


def not_negative(name: str, value: float) -> float:
    if not 0 <= value < math.inf:
        raise BadInput(f"{name} must be a finite number of at least 0, not {value}")
    return value


def positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise BadInput(f"{name} must be a finite number above 0, not {value}")
    return value


def class_counts(counts: PerClass) -> Tensor:
    """The counts in float64, all above 0."""
    sizes = torch.as_tensor(counts, dtype=torch.float64)
    for index, size in enumerate(sizes.flatten().tolist()):
        if not size > 0:
            raise BadInput(f"class {index} has no training images; every count must be above 0")
    return sizes


def class_weights(weight: PerClass) -> Tensor:
    """A copy, so that changing it in place leaves the caller's tensor alone."""
    weights = torch.as_tensor(weight).detach().clone()
    valid = weights.isfinite() & (weights >= 0)
    if weights.ndim != 1 or not valid.all():
        raise BadInput(f"weight must hold one finite number of at least 0 for each class, not {weights}")
    return weights


def inside_torch_func() -> bool:
    """Whether `torch.func.grad`, `vmap` or one of their relatives is running this code."""
    return torch._C._are_functorch_transforms_active()


def assert_on_device(valid: Tensor, message: str) -> None:
    """Fail unless all of `valid` is true. Unlike `if`, it doesn't wait for the device, so a CUDA graph can hold it."""
    if not inside_torch_func():  # vmap has no rule for assertions
        torch._assert_async(valid.all(), message)
