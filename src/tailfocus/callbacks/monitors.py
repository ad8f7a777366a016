"""A plain message for a callback that follows a score which nobody logs."""

import pytorch_lightning as pl

from tailfocus.errors import BadInput
from tailfocus.metrics.names import is_per_class


class CheckMonitors(pl.Callback):
    """Looks at the first validation, since only then is it known what the module logs. Put it before the others."""

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.sanity_checking:
            return
        for callback in (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks):
            monitor = getattr(callback, "monitor", None) or ""
            if monitor.startswith("val") and monitor not in trainer.callback_metrics:
                names = [name for name in trainer.callback_metrics if name.startswith("val/")]
                overall = [name for name in names if not is_per_class(name.removeprefix("val/"))]
                raise BadInput(
                    f"{type(callback).__name__} follows {monitor}, which isn't logged; there are {', '.join(overall)} "
                    "and val/recall/<class>"
                )
