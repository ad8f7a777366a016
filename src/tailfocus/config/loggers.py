"""The `logger` group, and `+trainer.logger=...`."""

from pathlib import Path

from pytorch_lightning.loggers import Logger

from tailfocus.config.instantiate import build
from tailfocus.config.settings import Config


def make_loggers(config: Config, folder: Path, run_id: str, sweep: Path | None) -> list[Logger]:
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
