"""`tailfocus train`: Hydra's side of a run or a sweep. What a run does is in training.py."""

import gc
import shlex
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from tailfocus import atomic
from tailfocus.cli.allocator import keep_freed_memory
from tailfocus.cli.train_help import train_help
from tailfocus.config.overrides import quoted
from tailfocus.config.probe import check_search
from tailfocus.config.request import request_from
from tailfocus.config.settings import Config
from tailfocus.errors import BadInput, describe, missing_extra, note
from tailfocus.runs import Refused, Run
from tailfocus.runs.signals import stop_on_signals

# Overrides that need an extra, with that extra's Hydra plugin. Hydra would only say that a config file is missing.
NEED_EXTRAS = {"launcher=slurm": "hydra_submitit_launcher", "sweep=optuna": "hydra_optuna_sweeper"}


def train(arguments: list[str], conf: str) -> None:
    """Let Hydra compose the config from `conf` and the overrides, and call us once for each run."""
    if arguments in (["--help"], ["-h"]) and (text := train_help(conf)):
        print(text)
        return
    _check_extras(arguments)
    as_typed = sys.argv

    def job(node: DictConfig) -> float | None:
        sys.argv = as_typed  # Lightning starts the other ranks with it
        keep_freed_memory()
        state = HydraConfig.get()
        if state.mode == RunMode.MULTIRUN:
            return _sweep_job(node, state)
        _single_run(node, state)
        return None

    # Hydra's parser stops reading overrides at the first flag that follows one, so -m goes first.
    multirun = [each for each in arguments if each in ("-m", "--multirun")]
    others = [quoted(each) for each in arguments if each not in multirun]
    sys.argv = [as_typed[0], *multirun, *others]
    with stop_on_signals():
        hydra.main(conf, "train", version_base="1.3")(job)()


def _check_extras(arguments: list[str]) -> None:
    for override, plugin in NEED_EXTRAS.items():
        if override in arguments and not find_spec(f"hydra_plugins.{plugin}"):
            _, _, extra = override.partition("=")
            raise missing_extra(override, extra)


def _single_run(node: DictConfig, state: Any) -> None:
    from tailfocus.report.terminal import print_run  # these take a while, and `--help` needs neither
    from tailfocus.runs.lifecycle import complete

    run = Run(state.runtime.output_dir)
    try:
        finished, is_first_rank = complete(run, request_from(node, state))
        if is_first_rank:
            print_run(finished.results(confusion=False), finished.folder)
    except Exception as error:  # Hydra would print its own account of it
        run.remove_if_unused()
        sys.exit(describe(error))


def _sweep_job(node: DictConfig, state: Any) -> float | None:
    """Returns the corrected validation score, which is what sweepers maximise."""
    from tailfocus.report.terminal import headline
    from tailfocus.runs.lifecycle import complete

    run = Run(state.runtime.output_dir)
    _, _, launcher = state.launcher._target_.rpartition(".")
    try:
        request = request_from(node, state, sweep=Path(state.sweep.dir).absolute())
        if launcher != "SlurmLauncher":
            _exit_unless_one_rank(request.config)
        if launcher != "BasicLauncher" or not sys.stderr.isatty():
            request.config["trainer"]["enable_progress_bar"] = False
        finished, is_first_rank = complete(run, request)
    except Exception as error:
        note(f"{run.folder.name}: {describe(error)}")
        if not isinstance(error, Refused):
            with suppress(BadInput):
                atomic.write(run.error_file, describe(error))
        return None  # a failed trial to Optuna, and no reason to stop a grid
    finally:
        run.remove_if_unused()
        gc.collect()  # a Trainer is full of cycles, which would hold each job's tensors long after it
        _freeze_imports_once()

    if not is_first_rank:
        return None
    results = finished.results(confusion=False)
    if results.score is None and "Optuna" in state.sweeper._target_:
        sys.exit("error: a search needs a validation score to maximise; set data.val_fraction above 0")
    note(f"{run.folder.name}: {headline(results)}")
    return results.score


@cache
def _freeze_imports_once() -> None:
    """What outlives the first job is the imports, which take a third of a second to search for garbage."""
    gc.freeze()


def _exit_unless_one_rank(config: Config) -> None:
    """Lightning would start each further rank with the whole sweep's command line."""
    devices = config["trainer"]["devices"]
    count = len(devices) if isinstance(devices, list) else devices
    if count != 1 or config["trainer"]["num_nodes"] != 1:
        sys.exit("error: a sweep's jobs take one device each; use launcher=slurm, or a shell loop over runs without -m")


class SweepSummary(Callback):
    """Starts a sweep with its folder and ends it with its table. Named in conf/train.yaml."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            check_search(config, searched=config.hydra.sweeper.get("params") or ())
        except BadInput as error:  # Hydra would turn it into a warning, and go on
            sys.exit(describe(error))
        folder = shlex.quote(config.hydra.sweep.dir)
        note(f"To continue or extend this sweep later, add to its command: hydra.sweep.dir={folder}")

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from tailfocus.cli.commands import compare

        folder = Path(config.hydra.sweep.dir)
        try:
            compare([folder], out=folder, force=True)
        except Exception as error:  # Hydra would turn it into a warning, and exit with 0
            sys.exit(describe(error))
