"""Command-line overrides: making them safe for Hydra's parser, naming a job by them, applying them to a run."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from tailfocus.config.settings import HARDWARE, Config, is_within

TEXT_KEYS = (
    "data.root",
    "data.path_column",
    "data.label_column",
    "data.split_column",
    "hydra.run.dir",
    "hydra.sweep.dir",
)
PLACEMENT = ("sweep", "launcher", "folder", "logger.name", "logger.group")  # no part of reproducing one run
LONGEST_NAME = 100


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(override: str) -> str:
    """Hydra's grammar rejects accents and brackets, and reads a folder named 007 as 7, unless they are quoted."""
    key, _, value = override.partition("=")
    is_sweep = "," in value and key.startswith("data.") and not os.path.exists(value)
    if key not in TEXT_KEYS or value in ("", "null") or value[0] in "'\"" or "${" in value or is_sweep:
        return override
    return "{}='{}'".format(
        key, re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), os.path.expanduser(value))
    )


def job_name(overrides: Sequence[str]) -> str:
    """A sweep job's folder. It has no job number, so a sweep that is run again, or extended, finds its runs."""
    kept = [each.lstrip("+") for each in overrides if not is_within(key_of(each), (*HARDWARE, "logger", *PLACEMENT))]
    last = {key_of(each): each for each in kept}
    exact = ",".join(last[key] for key in sorted(last))
    name = re.sub(r"_target_:(\w+\.)*|[{}]", "", exact).replace(":", "=")
    short = re.sub(r"=[^,]*/(?=[^,'])", "=", name)  # a path's last part
    short = re.sub(r"(\.0*\d{3})\d{3,}", r"\1", short)  # an optimiser's sixteen digits
    short = re.sub(r"[^\w.,=-]", "", short)[:LONGEST_NAME]
    return (short if short == name else f"{short},{hashlib.sha1(exact.encode()).hexdigest()[:6]}") or "default"


def with_absolute_root(config: Config) -> Config:
    """So that a run finds its data from any working folder."""
    if root := config["data"].get("root"):
        config["data"]["root"] = os.path.abspath(Path(str(root)).expanduser())
    return config


def overridden(config: Config, overrides: Sequence[str], allowed: tuple[str, ...]) -> Config:
    """A run's config with some keys changed. `data=NAME` swaps the whole data group."""
    if bad := [each for each in overrides if "=" not in each or not is_within(key_of(each), allowed)]:
        raise ValueError(f"{bad[0]} can't be changed here; give KEY=VALUE for: {', '.join(allowed)}")
    if any(key_of(each) == "data" for each in overrides):
        with initialize_config_module("tailfocus.conf", version_base="1.3"):
            data = compose("train", [quoted(each) for each in overrides]).data
            return with_absolute_root(config | {"data": OmegaConf.to_object(data)})
    changed = OmegaConf.create(config)
    OmegaConf.set_struct(changed, True)
    for key, _, value in (each.partition("=") for each in overrides):
        if key in TEXT_KEYS:
            OmegaConf.update(changed, key, value)
        else:
            changed.merge_with_dotlist([f"{key}={value}"])
    return with_absolute_root(OmegaConf.to_container(changed))  # type: ignore[arg-type]
