"""What loggers are given. The W&B side is in `wandb_run.py`, which only `logger=wandb` imports."""

from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger

from tailfocus.metrics.scores import MAX_DENSE_CLASSES, Scores


def scalars(split: str, block: Scores, classes: list[str]) -> dict[str, float]:
    """Such as `val/macro_f1` and `val/recall/<class>`. Undefined scores are left out."""
    found = {f"{split}/{name}": value for name, value in block.items() if isinstance(value, float)}
    if len(classes) <= MAX_DENSE_CLASSES:
        keys = [name.replace("%", "%25").replace("/", "%2F") for name in classes]  # W&B makes a section of each "/"
        for measure, values in block["per_class"].items():
            found |= {f"{split}/{measure}/{key}": value for key, value in zip(keys, values, strict=True)}
    return {key: value for key, value in found.items() if value is not None}


def final_scalars(metrics: dict[str, Any]) -> dict[str, float]:
    """The test scores, and `score`: the selected epoch's corrected validation score, which sweeps maximise."""
    found = {key: metrics[key] for key in ("score", "selected_epoch") if metrics[key] is not None}
    found |= {key: metrics["correction"][key] for key in ("tau", "temperature") if metrics["correction"]}
    for split in ("test", "test_adjusted"):
        found |= scalars(split, metrics[split], metrics["classes"]) if split in metrics else {}
    return found


def csv_logger(folder: Path) -> CSVLogger:
    return CSVLogger(folder, name="csv")
