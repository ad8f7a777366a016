"""Run folders of earlier formats, as today's code expects them. No other code knows an old format.

Files are changed as they are read, never on disk. A format-1 run that is resumed keeps its config.yaml and run.json,
and gets checkpoints and a metrics.json of today's format, so each file says for itself which it has.
"""

import copy
from collections.abc import Callable
from typing import Any

from tailfocus.config.options import options_with_target, shipped
from tailfocus.config.settings import Config, nodes_with_targets

Json = dict[str, Any]

FORMAT_1_TARGETS = {
    "tailfocus.engine.optimizers.sgd": "tailfocus.optim.sgd",
    "tailfocus.engine.optimizers.adamw": "tailfocus.optim.adamw",
    "tailfocus.engine.optimizers.Muon": "tailfocus.optim.Muon",
    "tailfocus.engine.schedules.Linear": "tailfocus.optim.Linear",
    "tailfocus.engine.schedules.Cosine": "tailfocus.optim.Cosine",
    "tailfocus.engine.schedules.Steps": "tailfocus.optim.Steps",
    "tailfocus.engine.tracking.csv_logger": "tailfocus.loggers.csv_logger",
    "tailfocus.engine.wandb_run.start": "tailfocus.loggers.wandb_run.start",
}


def config(stored: Config, format: int) -> Config:
    """config.yaml, with today's `_target_`s, and with the keys that came later set to what the run did."""
    if format > 1:
        return stored
    for node in nodes_with_targets(stored):
        node["_target_"] = FORMAT_1_TARGETS.get(str(node["_target_"]), node["_target_"])
    return stored | {"callbacks": {}}


def origin(stored: Json, read_config: Callable[[], Config]) -> Json:
    """run.json. Format 1 didn't record the options, so they are worked out from the config."""
    if stored["format"] > 1:
        return stored
    parts = {group: node for group, node in read_config().items() if isinstance(node, dict) and "_target_" in node}
    options = {group: _nearest_option(group, node) for group, node in parts.items()}
    return stored | {"options": options, "predates_defaults": True}


def _nearest_option(group: str, node: Config) -> str:
    def differing_keys(name: str) -> int:
        return sum(node.get(key) != value for key, value in shipped()[group][name].items())

    target = str(node["_target_"])
    return min(options_with_target(group, target), key=differing_keys, default=target)


def checkpoint(stored: Json) -> Json:
    """last.ckpt. Format 1 stepped the optimiser by hand, with no scheduler, and one callback kept history and best."""
    history = stored.get("callbacks", {}).get("History", {})
    if "best" not in history:
        return stored
    steps = stored["global_step"]

    # Lightning counts steps in the progress of the loop that took them.
    loop = stored["loops"]["fit_loop"]
    by_hand = loop["epoch_loop.manual_optimization.optim_step_progress"]
    loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"] = copy.deepcopy(by_hand)

    # The rates were tensors. The schedule sets them anew from the step.
    for group in stored["optimizer_states"][0]["param_groups"]:
        group["lr"] = float(group["lr"])
    stored["lr_schedulers"] = [{"step": steps}]

    best = history.pop("best")
    if best["score"] < 0:  # stood for: no score
        best["score"] = None
    last_was_validated = history["rows"][-1]["val/score"] is not None
    stored["callbacks"]["BestEpoch"] = {"best": best, "scored_at_step": steps if last_was_validated else None}
    return stored
