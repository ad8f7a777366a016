"""W&B: online when the user is logged in, otherwise offline. It never prompts, and never costs the run."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from tailfocus.errors import BadInput, note
from tailfocus.loggers.wandb_parts import Entry, Part, numbers_of, parts_of, place_of, sync_command
from tailfocus.loggers.wandb_tables import final_tables
from tailfocus.metrics.names import within_wandb_limit
from tailfocus.metrics.results import Results

CONNECT_SECONDS, UPLOAD_SECONDS = 15, 60
OLD_MODE_NAMES = {"dryrun": "offline", "run": "online"}


class WandbRun(WandbLogger):
    """Lightning's logger, except that a failure in W&B is only a remark, and that all attempts make one history."""

    def __init__(self, run: wandb.Run, folder: Path) -> None:
        super().__init__(experiment=run, save_dir=folder)
        self.folder = folder
        self.part = Part(Path(run.dir).parent)
        self.earlier_places: set[tuple[Any, ...]] = set()
        self.part.begin()

    def take_over(self, earlier: Sequence[Part]) -> None:
        """Learn what the `earlier` parts have logged, and log again what W&B has lost of it."""
        for part in earlier:
            self.earlier_places |= {place_of(entry.row, entry.step) for entry in part.entries()}
            if not (part.is_unfinished and part.is_unsent):
                continue
            lost = part.lost_entries(successor=self.part)
            if lost is None:  # it is left to `wandb sync`
                continue
            for entry in lost:
                self._log(entry.row, entry.step)
            part.retire()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _harmless("log"):
            row = within_wandb_limit(metrics)
            is_repeat = numbers_of(row) and place_of(row, step) in self.earlier_places
            if not is_repeat:  # a resumed run trains the epochs since its checkpoint again
                self._log(row, step)

    def _log(self, row: Mapping[str, float], step: int | None) -> None:
        self.part.record(Entry(numbers_of(row), step))
        super().log_metrics(row, step)

    def log_tables(self, results: Results) -> None:
        """Once, when the run has its results."""
        with _harmless("log the tables"):
            self.experiment.log(final_tables(results))

    def close(self, failed: bool) -> None:
        """Without this the next job of a sweep would log into the same run."""
        try:
            self.experiment.finish(exit_code=int(failed))
            self.part.finish()
        except Exception as error:
            command = sync_command(self.folder, self.part)
            note(f"W&B could not finish ({_first_line(error)}). To upload the rest: {command}")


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
) -> WandbLogger | None:
    """Start or continue the W&B run. None if W&B can't start at all.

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
    with _harmless("start"):
        if mode == "disabled":  # still a logger, so that the user's own calls to it work
            return WandbLogger(experiment=wandb.init(mode="disabled", reinit="finish_previous"), save_dir=folder)

        users_settings = _users_settings()
        earlier = parts_of(folder)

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
        elif any(part.is_unsent and not part.is_unfinished for part in earlier):
            # Uploaded after this part, it would put old scores into the run's summary.
            run, why = init("offline"), " (an earlier part of this run has not been uploaded)"
        else:
            run, why = _online_or_else_offline(init)

        run.define_metric("*", step_metric="epoch")
        logger = WandbRun(run, folder)
        logger.take_over(earlier)
        if run.offline:
            note(f"W&B is offline{why}. To upload: {sync_command(folder, logger.part)}")
        elif run.url:
            note(f"W&B: {run.url}")
        return logger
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
