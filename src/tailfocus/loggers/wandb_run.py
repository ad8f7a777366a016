"""W&B: online when the user is logged in, otherwise offline. It never prompts, and never costs the run."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from tailfocus.errors import BadInput, note
from tailfocus.loggers.wandb_parts import Parts
from tailfocus.loggers.wandb_tables import final_tables
from tailfocus.metrics.names import within_wandb_limit
from tailfocus.metrics.results import Results

CONNECT_SECONDS, UPLOAD_SECONDS = 15, 60
OLD_MODE_NAMES = {"dryrun": "offline", "run": "online"}


class WandbRun(WandbLogger):
    """Lightning's logger, except that a failure in W&B is a remark, and that a resumed run logs no row twice."""

    def __init__(self, run: wandb.Run, folder: Path, parts: Parts) -> None:
        super().__init__(experiment=run, save_dir=folder)
        self.parts = parts

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _harmless("log"):
            if not self.parts.was_logged_before(metrics, step):
                super().log_metrics(within_wandb_limit(metrics), step)
                self.parts.mark_logged(metrics, step)

    def log_tables(self, results: Results) -> None:
        """Once, when the run has its results."""
        with _harmless("log the tables"):
            self.experiment.log(final_tables(results))

    def close(self, failed: bool) -> None:
        """Without this the next job of a sweep would log into the same run."""
        with _harmless("finish"):
            part = Path(self.experiment.dir).parent
            is_online = not self.experiment.offline
            try:
                self.experiment.finish(exit_code=int(failed))
            except Exception as error:
                if not is_online:
                    raise
                self.parts.mark_upload_failed(part)
                command = self.parts.sync_command()
                note(f"W&B could not upload everything ({_first_line(error)}). To send the rest: {command}")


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
    entity_is_stored: bool = False,
) -> WandbRun | None:
    """Start or continue the W&B run. None if W&B is disabled, or can't start at all.

    Args:
        folder: The run's.
        run_id: The same in every attempt, so that they make one W&B run.
        config: What W&B shows as the run's config.
        sweep: The name of the sweep's folder, if there is one.
        project, entity, name, group, mode: As in `wandb.init`. Left at None they come from W&B's environment
            variables and settings files, or else from the names of the run's and the sweep's folder.
        entity_is_stored: Whether `entity` comes from a run folder, which anyone may have written.
    """
    mode = _chosen_mode(mode)
    if mode == "disabled":
        return None

    with _harmless("start"):
        users_settings = _users_settings()
        parts = Parts(folder)

        def init(mode: Any) -> wandb.Run:
            return wandb.init(
                project=project or os.environ.get("WANDB_PROJECT") or users_settings.project or "tailfocus",
                entity=entity,
                name=name or os.environ.get("WANDB_NAME", folder.name),
                group=group or os.environ.get("WANDB_RUN_GROUP", sweep),
                id=run_id,
                resume="allow",  # offline too: `wandb sync` then appends each part to the one before
                dir=folder,
                config=config,
                mode=mode,
                settings=_run_settings(),
                reinit="finish_previous",
            )

        if entity_is_stored and entity != users_settings.entity:
            run = init("offline")
            why = f" (the folder names the entity {entity!r}; resume with logger.entity=NAME to log there)"
        elif mode == "offline":
            run, why = init("offline"), ""
        elif parts.unsent():  # uploaded after this part, it would put old scores into the run's summary
            run, why = init("offline"), " (an earlier part of this run has not been uploaded)"
        else:
            run, why = _online_or_else_offline(init)

        run.define_metric("*", step_metric="epoch")
        if run.offline:
            note(f"W&B is offline{why}. To upload: {parts.sync_command()}")
        elif run.url:
            note(f"W&B: {run.url}")
        return WandbRun(run, folder, parts)
    return None


def _chosen_mode(mode: str | None) -> str:
    """The config's mode, else $WANDB_MODE, else what `wandb offline` or `wandb disabled` has stored."""
    mode = mode or os.environ.get("WANDB_MODE") or _stored_mode()
    mode = OLD_MODE_NAMES.get(mode, mode)
    if mode not in ("online", "offline", "disabled"):
        raise BadInput(f"mode must be online, offline or disabled, not {mode!r}")
    return mode


def _stored_mode() -> str:
    with _harmless("read its settings"):
        return _users_settings().mode
    return "disabled"


def _users_settings() -> wandb.Settings:
    """What W&B has read from its settings files and the environment."""
    return wandb.setup(wandb.Settings(silent=True)).settings


def _run_settings() -> wandb.Settings:
    return wandb.Settings(
        silent=True,
        console="off",
        init_timeout=CONNECT_SECONDS,
        finish_timeout=UPLOAD_SECONDS,
        finish_timeout_raises=True,
    )


def _online_or_else_offline(init: Callable[[str], wandb.Run]) -> tuple[wandb.Run, str]:
    """The run, and if it is offline, why."""
    try:
        if _is_logged_in():
            return init("online"), ""
        why = "not logged in"
    except Exception as error:
        why = f"could not connect: {_first_line(error)}"
        wandb.teardown()  # the failed attempt still holds the run's id
        wandb.setup(wandb.Settings(silent=True))
    return init("offline"), f" ({why})"


def _is_logged_in() -> bool:
    """`wandb.login` says no whenever the user's own mode is offline, but `logger.mode=online` overrides that."""
    settings = _users_settings()
    users_mode = settings.mode
    settings.mode = "online"
    try:
        return wandb.login(prompt=False, verify=False)
    finally:
        settings.mode = users_mode


def _first_line(error: Exception) -> str:
    first_line, _, _ = str(error).partition("\n")
    return first_line


@contextmanager
def _harmless(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note(f"W&B could not {action} ({error}). The run folder has all results.")
