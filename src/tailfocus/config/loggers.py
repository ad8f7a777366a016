"""The `logger` group, and `+trainer.logger=...`."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from tailfocus.config.instantiate import build
from tailfocus.config.overrides import key_of
from tailfocus.config.settings import Config, nodes_with_targets

if TYPE_CHECKING:  # `resume` imports this file before it knows whether it needs torch
    from pytorch_lightning.loggers import Logger

WANDB_TARGET = "tailfocus.loggers.wandb_run.start"
ENTITY_KEY = "logger.entity"


def make_loggers(config: Config, folder: Path, run_id: str, sweep: Path | None) -> list["Logger"]:
    """The group's logger, and any that `trainer.logger` adds. `+trainer.logger=false` turns all off."""
    added = config["trainer"].get("logger", True)
    if added is False:
        return []
    nodes = []
    if isinstance(added, list):
        nodes += [("trainer.logger", node) for node in added]
    elif added is not True:
        nodes.append(("trainer.logger", added))
    nodes.append(("logger", config["logger"]))  # last, so that a slip in the others starts no W&B run

    sweep_name = sweep.name if sweep else None
    facts = {"folder": folder, "save_dir": folder, "run_id": run_id, "config": config, "sweep": sweep_name}
    loggers = [build(group, node, **facts) for group, node in nodes]
    return [logger for logger in loggers if logger is not None]


def new_run_id(sweep: Path | None) -> str:
    """$WANDB_RUN_ID if it is set, as `wandb agent` does. Not in a sweep, whose jobs would all be one W&B run."""
    given = os.environ.get("WANDB_RUN_ID")
    if given and sweep is None:
        return given
    return uuid4().hex[:12]


def with_users_say(stored: Config, overrides: Sequence[str]) -> Config:
    """A run folder's config, in which it is the user who decides whether W&B goes online.

    The folder may be anyone's, and W&B sends its entity this machine's name and paths.
    """
    config = copy.deepcopy(stored)
    named_entity = None
    if any(key_of(override) == ENTITY_KEY for override in overrides):
        named_entity = config["logger"]["entity"]

    for node in nodes_with_targets(config):
        if node["_target_"] != WANDB_TARGET:
            continue
        if node.get("mode") not in ("offline", "disabled"):
            node["mode"] = None
        if node.get("entity") and node["entity"] != named_entity:
            node["entity_is_stored"] = True
    return config


def entity_overrides(config: Config) -> list[str]:
    """What `tailfocus resume` must be told to go on logging to the entity that the user has just named."""
    node = config["logger"]
    if isinstance(node, dict) and node.get("_target_") == WANDB_TARGET and node.get("entity"):
        return [f"{ENTITY_KEY}={node['entity']}"]
    return []
