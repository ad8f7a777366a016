"""Loggers, and what they are given when a run ends. During training `Classifier` logs to them as any module does.

The W&B side is in wandb_run.py, which only `logger=wandb` imports.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger

from tailfocus.errors import missing_extra
from tailfocus.metrics.names import named_scores
from tailfocus.metrics.results import Results


def csv_logger(folder: Path) -> CSVLogger:
    """Writes to csv/ in the run's `folder`."""
    return CSVLogger(folder, name="csv")


def tensorboard_logger(folder: Path) -> TensorBoardLogger:
    """Writes to tensorboard/ in the run's `folder`. A resumed run continues the same curves."""
    try:
        return TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False)
    except ModuleNotFoundError as error:
        raise missing_extra("tensorboard", "tensorboard") from error


def log_results(loggers: Sequence[Logger], results: Results, epoch: int, step: int) -> None:
    """The test scores, and `score`: the selected epoch's corrected validation score, which sweeps maximise."""
    row: dict[str, float] = {"epoch": epoch, "selected_epoch": results.selected_epoch}
    if results.score is not None:
        row["score"] = results.score
    if results.correction:
        row |= {"tau": results.correction.tau, "temperature": results.correction.temperature}
    blocks = results.blocks("test") | results.blocks("test_unseen")
    if results.folds:  # otherwise `val/` has had a value every epoch
        blocks |= results.blocks("val")
    for block, scores in blocks.items():
        row |= {f"{block}/{name}": value for name, value in named_scores(scores, results.classes).items()}

    for logger in loggers:
        logger.log_metrics(row, step)
        if hasattr(logger, "log_tables"):
            logger.log_tables(results)


@contextmanager
def closed_afterwards(loggers: Sequence[Logger]) -> Iterator[None]:
    """Close whichever loggers are in the list by then, and tell them whether the run failed."""
    failed = True
    try:
        yield
        failed = False
    finally:
        for logger in loggers:
            if hasattr(logger, "close"):
                logger.close(failed)
            else:
                logger.finalize("failed" if failed else "success")
