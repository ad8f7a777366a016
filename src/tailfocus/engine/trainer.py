"""Lightning's Trainer, set up for this machine."""

import os
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import SLURMEnvironment

from tailfocus.runs.checkpoints import SafeCheckpointIO
from tailfocus.devices import device_type, has_bfloat16

PRECISIONS = ("auto", "bf16-mixed", "16-mixed", "32", "32-true")


def trainer_for(accelerator: str, precision: str | int, callbacks: Any = None, **arguments: Any) -> pl.Trainer:
    device = device_type(accelerator)
    if str(precision) not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if any(word in str(arguments.get("strategy")) for word in ("spawn", "fork", "notebook", "fsdp", "deepspeed")):
        raise ValueError("strategy must be auto or ddp")
    chosen: Any = precision if precision != "auto" else "bf16-mixed" if has_bfloat16(device) else "32-true"
    plugins: list[Any] = [SafeCheckpointIO()]
    if SLURMEnvironment.detect() and "TORCHELASTIC_RUN_ID" not in os.environ:
        plugins.append(SLURMEnvironment(auto_requeue=False))  # its checkpoints would lie outside the run folder
    trainer: Any = pl.Trainer(
        accelerator=device,
        precision=chosen,
        plugins=plugins,
        # These are added once the run folder is known.
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        **arguments,
    )
    trainer.callbacks += callbacks or []  # afterwards, so that a ModelCheckpoint of the user's is allowed too
    return trainer


def join_ranks(trainer: pl.Trainer) -> None:
    """Start the other ranks and connect now, not in `fit`, since they must first agree on a run folder."""
    if trainer.strategy.launcher:
        trainer.strategy.launcher.launch(lambda: None, trainer=trainer)
    trainer.strategy.setup_environment()
