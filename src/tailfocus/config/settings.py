"""A resolved config as plain data: comparing two, and the options that the `conf/` folders offer."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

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
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def is_within(key: str, names: tuple[str, ...]) -> bool:
    return key in names or key.startswith(tuple(f"{name}." for name in names))


def differences(old: Config, new: Config) -> list[str]:
    old, new = flatten(old), flatten(new)
    changed = [key for key in old | new if old.get(key) != new.get(key) and not is_within(key, HARDWARE)]
    return [f"{key}: {old.get(key)} there, {new.get(key)} here" for key in changed]


def targets(node: Any) -> Iterator[Any]:
    """Every `_target_` in a config, at any depth."""
    if isinstance(node, dict) and "_target_" in node:
        yield node["_target_"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from targets(child)


@cache
def shipped() -> dict[tuple[str, str], Config]:
    """(group, option) -> what that file sets in its group."""
    found = {}
    for file in sorted(Path(str(files("tailfocus.conf"))).glob("*/*.yaml")):
        group, content = file.parent.name, yaml.safe_load(file.read_bytes()) or {}
        found[group, file.stem] = content.get(group, content) or {}  # a file of the global package nests its group
    return found


def option_name(group: str, node: Config) -> str:
    """The option that `node` most likely came from, such as "focal"."""
    target = node.get("_target_")
    distances = {
        name: sum(node.get(key) != value for key, value in option.items())
        for (folder, name), option in shipped().items()
        if folder == group and option.get("_target_") == target
    }
    return min(distances, key=distances.__getitem__, default=str(target))


def check_trusted(config: Config, trust: tuple[str, ...] = ()) -> None:
    """A run folder may come from anyone, so it may only name what `conf/` names, or what the user vouches for."""
    allowed = {*targets(list(shipped().values())), *trust}
    if strangers := [target for target in targets(config) if not isinstance(target, str) or target not in allowed]:
        raise ValueError(f"this run would run {strangers[0]}; if that is your own code, pass --trust {strangers[0]}")
    if "${" in str(config) or "'_args_'" in str(config):
        raise ValueError("a run's config must be plain values, but this one holds ${...} or _args_")
