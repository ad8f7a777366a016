"""W&B: online when the user is logged in, otherwise offline. It never prompts, and never costs the run."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from tailfocus.errors import BadInput, note
from tailfocus.loggers.wandb_tables import final_tables
from tailfocus.metrics.results import Results

CONNECT_SECONDS, UPLOAD_SECONDS = 15, 60


class WandbRun(WandbLogger):
    """Lightning's logger, except that a failure in W&B is a remark and not the end of the run."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _harmless("log"):
            super().log_metrics(metrics, step)

    def log_tables(self, results: Results) -> None:
        """Once, when the run has its results."""
        with _harmless("log the tables"):
            self.experiment.log(final_tables(results))

    def close(self, failed: bool) -> None:
        """Without this the next job of a sweep would log into the same run."""
        with _harmless(f"upload everything; send the rest with: wandb sync {_sync_folder(self.experiment)}"):
            self.experiment.finish(exit_code=int(failed))


def start(
    folder: Path,
    run_id: str,
    config: dict[str, Any],
    sweep: str | None,
    project: str | None = None,
    entity: str | None = None,
    name: str | None = None,
    group: str | None = None,
    mode: str | None = None,
) -> WandbRun | None:
    """Start or continue the W&B run. None if W&B can't start at all.

    Args:
        folder: The run's.
        run_id: The same in every attempt, so that they make one W&B run.
        config: What W&B shows as the run's config.
        sweep: The name of the sweep's folder, if there is one.
        project, entity, name, group, mode: As in `wandb.init`. Left at None they come from W&B's environment
            variables, or else from the names of the run's and the sweep's folder.
    """
    mode = mode or os.environ.get("WANDB_MODE") or "online"
    if mode not in ("online", "offline", "disabled"):
        raise BadInput(f"mode must be online, offline or disabled, not {mode!r}")
    settings = wandb.Settings(
        silent=True,
        console="off",
        init_timeout=CONNECT_SECONDS,
        finish_timeout=UPLOAD_SECONDS,
        finish_timeout_raises=True,
    )

    def init(mode: Any) -> wandb.Run:
        return wandb.init(
            project=project or os.environ.get("WANDB_PROJECT", "tailfocus"),
            entity=entity,
            name=name or os.environ.get("WANDB_NAME", folder.name),
            group=group or os.environ.get("WANDB_RUN_GROUP", sweep),
            id=run_id,
            resume="allow" if mode == "online" else None,
            dir=folder,
            config=config,
            mode=mode,
            settings=settings,
            reinit="finish_previous",
        )

    with _harmless("start"):
        wandb.setup(wandb.Settings(silent=True))
        run, why_offline = _online_or_else_offline(init) if mode == "online" else (init(mode), "")
        run.define_metric("*", step_metric="epoch")
        if run.offline:
            note(f"W&B is offline{why_offline}. To upload: wandb sync {_sync_folder(run)}")
        elif run.url:
            note(f"W&B: {run.url}")
        return WandbRun(experiment=run, save_dir=folder)
    return None


def _online_or_else_offline(init: Callable[[str], wandb.Run]) -> tuple[wandb.Run, str]:
    """The run, and if it is offline, why."""
    try:
        if wandb.login(prompt=False, verify=False):
            return init("online"), ""
        why = "not logged in"
    except Exception as error:
        first_line, _, _ = str(error).partition("\n")
        why = f"could not connect: {first_line}"
        wandb.teardown()  # the failed attempt still holds the run's id
        wandb.setup(wandb.Settings(silent=True))
    return init("offline"), f" ({why})"


def _sync_folder(run: Any) -> str:
    return shlex.quote(str(Path(run.dir).parent))


@contextmanager
def _harmless(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note(f"W&B could not {action} ({error}). The run folder has all results.")
