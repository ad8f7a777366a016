"""`tailfocus train`: Hydra's side of a run or a sweep. torch is imported only once there is work to do."""

import gc
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tailfocus import atomic
from tailfocus.commands.resume import complete
from tailfocus.errors import describe, note
from tailfocus.config.overrides import PLACEMENT, job_name, key_of, quoted, with_absolute_root
from tailfocus.report.terminal import headline, print_run
from tailfocus.runs import Job, Refused, Run
from tailfocus.config.settings import Config, shipped


def main(arguments: list[str], conf: str) -> None:
    typed = sys.argv
    OmegaConf.register_new_resolver("job_name", job_name, replace=True)

    def task(config: DictConfig) -> float | None:
        sys.argv = typed  # Lightning starts the other ranks with it
        return _run_job(config)

    # Hydra's parser stops reading overrides at the first flag that follows one.
    sys.argv = [typed[0], *sorted(map(quoted, arguments), key=lambda each: each not in ("-m", "--multirun"))]
    hydra.main(conf, "train", version_base="1.3")(task)()


def _run_job(node: DictConfig) -> float | None:
    """Returns the corrected validation score, which is what sweepers maximise."""
    state = HydraConfig.get()
    run, in_sweep = Run(state.runtime.output_dir), state.mode == RunMode.MULTIRUN
    typed: Any = OmegaConf.to_container(state.overrides.task)
    overrides = [each for each in typed if key_of(each) not in PLACEMENT]
    job = Job(
        f"python train.py {shlex.join(overrides)}".strip(), Path(state.sweep.dir).absolute() if in_sweep else None
    )
    try:
        _check_not_shadowed(state)
        if OmegaConf.is_missing(node.data, "root"):
            raise ValueError("say where the data is, with data.root=PATH")
        config = with_absolute_root(OmegaConf.to_object(node))  # type: ignore[arg-type]
        if in_sweep:
            config["trainer"]["enable_progress_bar"] &= _launcher(state) == "BasicLauncher" and sys.stderr.isatty()
            _check_one_rank(config, state)
        done = complete(run, config, job)
    except Exception as error:
        if not in_sweep:
            sys.exit(describe(error))
        note(f"{run.folder.name}: {describe(error)}")
        if not isinstance(error, Refused):
            with suppress(OSError):
                atomic.write(run.error_file, describe(error))
        return None  # a failed trial to Optuna, and no reason to stop a grid
    finally:
        run.remove_if_unused()
        if in_sweep:
            gc.collect()  # a Trainer is full of cycles, which would hold each job's tensors long after it
    if done is None:
        return None
    metrics = done.metrics()
    if in_sweep and metrics["score"] is None and "Optuna" in state.sweeper._target_:
        sys.exit("error: a search needs a validation score to maximise; set data.val_fraction above 0")
    note(f"{run.folder.name}: {headline(metrics)}") if in_sweep else print_run(metrics, done.folder)
    return metrics["score"]


def _launcher(state: Any) -> str:
    return state.launcher._target_.rpartition(".")[2]


def _check_one_rank(config: Config, state: Any) -> None:
    """Lightning would start each further rank with the whole sweep's command line."""
    devices = config["trainer"]["devices"]
    single = (len(devices) if isinstance(devices, list) else devices) == 1 and config["trainer"]["num_nodes"] == 1
    if not single and _launcher(state) != "SlurmLauncher":
        sys.exit("error: a sweep's jobs take one device each; use launcher=slurm, or a shell loop over runs without -m")


def _check_not_shadowed(state: Any) -> None:
    """Hydra silently prefers a built-in option to one of the same name in --config-dir."""
    extra = [source for source in state.runtime.config_sources if source.provider == "command-line"]
    for source in extra:
        for group, option in state.runtime.choices.items():
            if (group, option) in shipped() and (file := Path(source.path, group, f"{option}.yaml")).exists():
                raise ValueError(f"{file} has the name of a built-in option, which wins; rename it")


class SweepSummary(Callback):
    """Starts a sweep with its folder and ends it with its table. Named in conf/train.yaml."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        folder = shlex.quote(config.hydra.sweep.dir)
        note(f"To continue or extend this sweep later, add to its command: hydra.sweep.dir={folder}")

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from tailfocus.commands import compare

        folder = Path(config.hydra.sweep.dir)
        try:
            compare.main([folder], out=folder)
        except Exception as error:  # Hydra would turn it into a warning, and exit with 0
            sys.exit(describe(error))
