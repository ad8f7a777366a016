"""A resolved config as plain data."""

from collections.abc import Iterator
from typing import Any

Config = dict[str, Any]

# These say where and how fast a run is computed, not what. A run may continue with other values.
HARDWARE = (
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.strategy",
    "trainer.enable_progress_bar",
    "capture",
    "compile",
)


def flatten(config: Config, prefix: str = "") -> Config:
    """{"loss": {"gamma": 2}} -> {"loss.gamma": 2}"""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def is_within(key: str, names: tuple[str, ...]) -> bool:
    """Whether a dotted key is one of `names` or lies below one, as "loss.gamma" does below "loss"."""
    return any(key == name or key.startswith(f"{name}.") for name in names)


def differences(old: Config, new: Config) -> list[str]:
    """Such as "seed: 0 there, 3 here", for each key that differs and isn't hardware."""
    old, new = flatten(old), flatten(new)
    changed = [key for key in old | new if old.get(key) != new.get(key) and not is_within(key, HARDWARE)]
    return [f"{key}: {old.get(key)} there, {new.get(key)} here" for key in changed]


def with_hardware_of(other: Config, config: Config) -> Config:
    """`config`, to be computed where and how `other` says."""
    merged = config | {"trainer": dict(config["trainer"])}
    for key in HARDWARE:
        group, _, name = key.rpartition(".")
        if group:
            merged[group][name] = other[group][name]
        else:
            merged[name] = other[name]
    return merged


def nodes_with_targets(node: Any) -> Iterator[Config]:
    """Every part of a config that has a `_target_`, at any depth."""
    if isinstance(node, dict):
        if "_target_" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from nodes_with_targets(child)


def targets(node: Any) -> list[Any]:
    """Every `_target_` in a config, at any depth."""
    return [each["_target_"] for each in nodes_with_targets(node)]
