"""One training run, from a config to a finished folder."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from uuid import uuid4

import numpy as np
import pytorch_lightning as pl
import torch

from tailfocus import atomic
from tailfocus.build.calls import make
from tailfocus.build.data import load_splits
from tailfocus.build.training import default_tau, make_chooser, make_module, make_trainer
from tailfocus.data.sets import Splits
from tailfocus.runs import tensor_files
from tailfocus.runs.checkpoints import Checkpoints
from tailfocus.callbacks.history import History
from tailfocus.callbacks.progress import Progress
from tailfocus.engine.results import final_results
from tailfocus.engine.tracking import final_scalars
from tailfocus.engine.trainer import join_ranks
from tailfocus.errors import describe, note, quiet_libraries
from tailfocus.metrics.prior import correct
from tailfocus.report.run_page import run_page
from tailfocus.runs import Job, Refused, Run
from tailfocus.config.settings import Config


def train(run: Run, config: Config, job: Job, expected: Config) -> Run | None:
    quiet_libraries()
    trainer = make_trainer(config)
    with _ranks(trainer):
        # Under torchrun or Slurm each rank has made up a folder name of its own.
        if (agreed := trainer.strategy.broadcast(run.folder)) != run.folder:
            run.remove_if_unused()
            run = Run(agreed)
        with run.lock() if trainer.is_global_zero else nullcontext():
            run.check_belongs_to(expected)  # again, now that nobody else can write
            if not run.finished:
                with _failure_recorded(run):
                    _train(trainer, run, config, job)
    return run if trainer.is_global_zero else None


def _train(trainer: Any, run: Run, config: Config, job: Job) -> None:
    data, fingerprints = load_splits(config, str(job.sweep or uuid4()))
    if run.started and run.origin()["splits"] != fingerprints["splits"]:
        raise Refused(f"the data has changed since {run.folder} was started; restore it, or use a new folder")
    last = run.last_checkpoint if run.last_checkpoint.exists() else None
    device = trainer.strategy.root_device
    module = make_module(config, data, device, fresh=last is None)
    history = History(data.classes, make_chooser(config, data, default_tau(module)))
    origin = (
        run.origin()
        if run.started
        else {"command": job.command, "id": os.environ.get("WANDB_RUN_ID") or uuid4().hex[:12], **fingerprints}
    )
    trainer.strategy.barrier()

    facts = {"folder": run.folder, "run_id": origin["id"], "config": config, "sweep": job.sweep and job.sweep.name}
    with _logging(trainer, make("logger", config["logger"], **facts) if trainer.is_global_zero else None) as logger:
        if trainer.is_global_zero and not run.started:
            run.start(config, origin, split_rows(data))
        callbacks: list[Any] = [history, *trainer.callbacks]
        callbacks += [Progress(history)] if config["trainer"]["enable_progress_bar"] else []
        callbacks += [Checkpoints(run.last_checkpoint, run.best_checkpoint, history, run.write_history)]
        trainer.callbacks = callbacks
        if config["trainer"].get("profiler") and trainer.profiler.dirpath is None:
            trainer.profiler.dirpath, trainer.profiler.filename = run.folder, "profile"

        saved = tensor_files.load(last) if last else None
        if saved:
            note(f"Resuming after epoch {saved['epoch']}.")
        if saved and saved["finished"]:
            history.load_state_dict(saved["callbacks"][history.state_key])
        else:
            trainer.fit(module, datamodule=module.data, ckpt_path=last, weights_only=True)
        if not trainer.is_global_zero:
            return

        module.load_state_dict(history.best["state_dict"])
        metrics, logits = final_results(module.network, data, history.chooser, device)
        metrics |= {"selected_epoch": history.best["epoch"], "seconds": round(history.seconds, 2)}
        finish(run, data, metrics, logits)
        if logger:
            logger.log_metrics({"epoch": history.rows[-1]["epoch"], **final_scalars(metrics)}, trainer.global_step)
        if hasattr(logger, "log_tables"):
            logger.log_tables(metrics)


def split_rows(data: Splits) -> Iterator[tuple[str, ...]]:
    for split, part in sorted(data.sets.items()):
        for name, label, digest in zip(part.names, part.labels.tolist(), part.digests.tolist(), strict=True):
            yield name, data.classes[label], split, f"{digest:016x}"


def finish(run: Run, data: Splits, metrics: dict[str, Any], logits: torch.Tensor) -> None:
    test, correction = data.sets["test"], metrics["correction"] or {"tau": 0, "temperature": 1}

    def probabilities(rows: np.ndarray) -> np.ndarray:
        return correct(logits[rows], data.counts(), correction["tau"], correction["temperature"]).softmax(1).numpy()

    page = run_page(run.folder.name, run.origin()["command"], metrics, run.history(), test, probabilities)
    run.finish(metrics, logits.numpy(), test.labels, page)


@contextmanager
def _ranks(trainer: pl.Trainer) -> Iterator[None]:
    try:
        join_ranks(trainer)
        yield
    except BaseException:
        if trainer.strategy.launcher:  # the ranks that we started would wait for us for half an hour
            trainer.strategy.launcher.kill(signal.SIGKILL)
        raise


@contextmanager
def _failure_recorded(run: Run) -> Iterator[None]:
    run.error_file.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        if run.started and not isinstance(error, Refused):
            with suppress(OSError):  # a full disk may be the very failure
                atomic.write(run.error_file, describe(error))
        raise


@contextmanager
def _logging(trainer: pl.Trainer, logger: Any) -> Iterator[Any]:
    trainer.logger, failed = logger, True
    try:
        yield logger
        failed = False
    finally:
        if hasattr(logger, "close"):
            logger.close(failed)
        elif logger:
            logger.finalize("failed" if failed else "success")
