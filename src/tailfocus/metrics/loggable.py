"""From what a `MetricCollection` computes to single numbers by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torchmetrics import MetricCollection

from tailfocus.errors import BadInput
from tailfocus.metrics.names import is_built_in


def computed(metrics: MetricCollection, classes: Sequence[str]) -> dict[str, float]:
    """Compute `metrics` and reset them. One that gives a number for each class becomes `<name>/<class>`."""
    for name in map(str, metrics):
        if is_built_in(name) or name in ("score", "tau"):
            raise BadInput(f"a built-in score is already called {name!r}; give your metric another name")
    values = metrics.compute()
    metrics.reset()
    return single_numbers(values, classes)


def single_numbers(values: Mapping[str, Any], classes: Sequence[str]) -> dict[str, float]:
    """{"f1s": [0.9, 0.5]} -> {"f1s/cat": 0.9, "f1s/dog": 0.5}"""
    numbers = {}
    for name, value in values.items():
        if isinstance(value, int | float) or (isinstance(value, torch.Tensor) and value.numel() == 1):
            numbers[name] = float(value)
        elif isinstance(value, torch.Tensor) and value.shape == (len(classes),):
            numbers |= {f"{name}/{label}": each for label, each in zip(classes, value.tolist(), strict=True)}
        else:
            raise BadInput(f"the metric {name!r} must give one number, or one for each class")
    return numbers
