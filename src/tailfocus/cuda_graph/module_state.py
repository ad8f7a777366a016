"""What a step may read of a module: tensors on the device, which a graph follows, and numbers, which it freezes."""

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torchmetrics import Metric, MetricCollection

Numbers = dict[tuple[nn.Module, str], float]


def tensors(module: pl.LightningModule) -> list[Tensor]:
    """Parameters, buffers, and tensors kept as plain attributes, such as a running sum of the loss."""
    found = [*module.parameters(), *module.buffers()]
    for part in _parts(module):
        found += [value for value in vars(part).values() if isinstance(value, Tensor)]
    return found


def layout(module: pl.LightningModule) -> list[tuple[int, bool]]:
    """Where each of its tensors is, and whether it is trained."""
    return [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors(module)]


def numbers(module: pl.LightningModule) -> Numbers:
    """Of all its layers, such as `training`, a dropout's `p` and a loss's `gamma`."""
    found = own_numbers(module)
    for part in _parts(module):
        if part is not module:
            found |= _numbers_of(part, list(vars(part)), module.device)
    return found


def own_numbers(module: pl.LightningModule) -> Numbers:
    """Only those that it holds itself, under public names. The private ones are Lightning's books."""
    return _numbers_of(module, [name for name in vars(module) if name[0] != "_"], module.device)


def changed(before: Numbers, after: Numbers) -> str | None:
    """The name of one that differs, such as "FocalLoss.gamma"."""
    for (part, name), value in before.items():
        if after.get((part, name)) != value:
            return f"{type(part).__name__}.{name}"
    return None


def restore(saved: Numbers) -> None:
    """Put back the plain ones."""
    for (part, name), value in saved.items():
        if not isinstance(getattr(part, name, None), Tensor):
            setattr(part, name, value)


def _numbers_of(part: nn.Module, names: list[str], device: torch.device) -> Numbers:
    found: Numbers = {}
    for name in names:
        value = vars(part)[name]
        if type(value) in (int, float, bool):
            found[part, name] = value
        elif type(value) is Tensor and value.ndim == 0 and value.device != device:  # a kernel takes it as a number
            found[part, name] = value.item()
    return found


def _parts(module: nn.Module) -> list[nn.Module]:
    """Metrics are left out: their updates are made in Python after each replay."""
    return [part for part in module.modules() if not isinstance(part, Metric | MetricCollection)]
