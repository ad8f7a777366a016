"""One attempt at a run: `training.train`, with the ranks, the lock, the loggers and the folder around it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import uuid4

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import Strategy

from tailfocus import atomic, training
from tailfocus.config.checks import check_settings
from tailfocus.config.data import LoadedData, load_data
from tailfocus.config.loggers import make_loggers
from tailfocus.config.request import Request
from tailfocus.config.settings import Config
from tailfocus.errors import BadInput, describe, quiet_libraries
from tailfocus.loggers import closed_afterwards, log_results
from tailfocus.runs import signals
from tailfocus.runs.checkpoints import Checkpoints, SafeCheckpointIO
from tailfocus.runs.finishing import finish
from tailfocus.runs.folder import Origin, Refused, Run
from tailfocus.runs.ownership import check_belongs_to
from tailfocus.runs.ranks import joined_ranks


def attempt(run: Run, request: Request, expected: Config) -> tuple[Run, bool]:
    """Train `run` to its end. Returns the folder that the ranks agreed on, and whether this is the first rank."""
    check_settings(request.config)
    with quiet_libraries(), _torch_flags_restored(), joined_ranks(request.config) as ranks, ExitStack() as held:
        # Under torchrun or Slurm each rank has made up a folder name of its own.
        run = Run(ranks.broadcast(run.folder))
        if ranks.is_global_zero:
            held.enter_context(run.lock())
            check_belongs_to(run, expected)  # again, now that nobody else can write
        if not ranks.broadcast(run.finished):
            with _failure_recorded(run):
                _train(run, request, ranks)
        ranks.barrier()  # so that the run is finished when any rank returns it
    return run, ranks.is_global_zero


def _train(run: Run, request: Request, ranks: Strategy) -> None:
    config = request.config
    data = load_data(config["data"], request.sweep)
    origin = _origin(run, request, data)
    resume_from = run.last_checkpoint if run.last_checkpoint.exists() else None
    ranks.barrier()  # every rank has looked at the folder before the first one changes it

    loggers: list[Logger] = []

    def attach(trainer: Any) -> None:
        """Every setting has been checked by now, so the run may leave its first traces."""
        trainer.strategy.checkpoint_io = SafeCheckpointIO()
        trainer.callbacks += [KeepSignalHandlers(), Checkpoints(run)]
        if not trainer.is_global_zero:
            return
        if not trainer.fast_dev_run:
            loggers.extend(make_loggers(config, run.folder, origin.id, request.sweep))
            trainer.loggers = loggers
        if not run.started:
            run.start(config, origin, data.splits)

    with closed_afterwards(loggers):
        trained = training.train(config, data.splits, run.folder, resume_from, attach)
        if ranks.is_global_zero:
            weights = trained.selected._asdict()
            finish(run, trained.results, weights, trained.history, trained.test, data.splits.sets["test"])
            log_results(loggers, trained.results, epoch=trained.history[-1]["epoch"], step=trained.steps)


def _origin(run: Run, request: Request, data: LoadedData) -> Origin:
    fingerprint = data.splits.fingerprint()
    if not run.started:
        run_id = os.environ.get("WANDB_RUN_ID") or uuid4().hex[:12]
        return Origin(request.command, run_id, data.source_fingerprint, fingerprint, request.options)
    origin = run.origin()
    if origin.splits != fingerprint:
        raise Refused(f"the data has changed since {run.folder} was started; restore it, or use a new folder")
    return origin


class KeepSignalHandlers(pl.Callback):
    """Puts back the handlers that Lightning replaces as each stage starts. Its own would exit with status 0."""

    def __init__(self) -> None:
        self.handlers = signals.current_handlers()

    def on_train_start(self, *_: Any) -> None:
        signals.set_handlers(self.handlers)

    def on_validation_start(self, *_: Any) -> None:
        signals.set_handlers(self.handlers)

    def on_test_start(self, *_: Any) -> None:
        signals.set_handlers(self.handlers)


@contextmanager
def _failure_recorded(run: Run) -> Iterator[None]:
    run.error_file.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        if run.started and not isinstance(error, Refused):
            with suppress(BadInput):  # a full disk may be the very failure
                atomic.write(run.error_file, describe(error))
        raise


@contextmanager
def _torch_flags_restored() -> Iterator[None]:
    """A Trainer sets these for the whole process, and the next run in it would inherit them."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    benchmark = torch.backends.cudnn.benchmark
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        if torch.are_deterministic_algorithms_enabled() != deterministic:  # setting it imports the compiler
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
