"""Several fits in one logger."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning.loggers import Logger


class Prefixed(Logger):
    """Passes values on to `logger` as `<prefix><name>`, so that each fold of a run has curves of its own."""

    def __init__(self, logger: Logger, prefix: str) -> None:
        super().__init__()
        self.logger = logger
        self.prefix = prefix

    @property
    def name(self) -> str | None:
        return self.logger.name

    @property
    def version(self) -> int | str | None:
        return self.logger.version

    @property
    def experiment(self) -> Any:
        return getattr(self.logger, "experiment", None)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        renamed = {f"{self.prefix}{name}": value for name, value in metrics.items() if name != "epoch"}
        if "epoch" in metrics:  # it is the x axis of all curves
            renamed["epoch"] = metrics["epoch"]
        self.logger.log_metrics(renamed, step)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        self.logger.log_hyperparams(*args, **kwargs)

    def save(self) -> None:
        self.logger.save()
