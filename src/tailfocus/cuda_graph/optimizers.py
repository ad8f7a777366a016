"""Optimisers under replay. A graph freezes every Python number, so the learning rate has to be a tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

RATE_DTYPE = torch.float32  # what the fused kernels take

# With these settings, these classes keep their rate and their count of steps on the device.
SETTINGS_FOR_CAPTURE: dict[type[Optimizer], dict[str, bool]] = {
    SGD: {"fused": True, "foreach": False},
    Adam: {"fused": True, "foreach": False, "capturable": True},
    AdamW: {"fused": True, "foreach": False, "capturable": True},
}


def is_capturable(optimizer: Optimizer) -> bool:
    """Whether its step is known to read nothing on the host. A subclass may, so the type must match exactly."""
    return type(optimizer) in SETTINGS_FOR_CAPTURE or bool(optimizer.defaults.get("capturable"))


def state_tensors(optimizer: Optimizer) -> list[Tensor]:
    """Momentum, counts of steps and the like."""
    values = [value for state in optimizer.state.values() for value in state.values()]
    return [value for value in values if isinstance(value, Tensor)]


class ReplayedOptimizer:
    """Gives a graph a tensor for each rate, and fills it before each replay.

    Outside the capture the optimiser keeps its own settings, so schedulers, callbacks and checkpoints see plain floats.
    """

    def __init__(self, optimizer: Optimizer, device: torch.device) -> None:
        self.optimizer = optimizer
        self.device = device
        groups = optimizer.param_groups
        self.rates = [torch.tensor(float(group["lr"]), dtype=RATE_DTYPE, device=device) for group in groups]
        self.frozen_settings = self._settings()

    @contextmanager
    def ready_for_capture(self) -> Iterator[None]:
        """Let the optimiser use the tensor rates, and the kernels that can read them."""
        for state in self.optimizer.state.values():
            for name, value in state.items():
                if isinstance(value, Tensor):
                    state[name] = value.to(self.device)  # Adam counts its steps on the host by default

        groups = self.optimizer.param_groups
        originals = [dict(group) for group in groups]
        for group, rate in zip(groups, self.rates, strict=True):
            group.update(SETTINGS_FOR_CAPTURE.get(type(self.optimizer), {}), lr=rate)
        try:
            yield
        finally:
            for group, original in zip(groups, originals, strict=True):
                group.update(original)

    def settings_changed(self) -> bool:
        """Whether anything but a rate differs from what the graph froze, as momentum does under `OneCycleLR`."""
        return self._settings() != self.frozen_settings

    def fill_rates(self) -> None:
        """Hand the current rates to the graph."""
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            rate.fill_(group["lr"])

    def _settings(self) -> list[dict[str, Any]]:
        return [group | {"lr": None, "params": len(group["params"])} for group in self.optimizer.param_groups]
