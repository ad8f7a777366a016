"""Whose folder is this? The same settings continue a run; anything else is refused before a file is touched."""

import json
import shlex
from functools import lru_cache
from pathlib import Path

from tailfocus.config.data import load_source
from tailfocus.config.overrides import deciding
from tailfocus.config.request import PROGRAM, Request
from tailfocus.config.settings import HARDWARE, Config, differences, targets, with_hardware_of
from tailfocus.config.trust import check_trusted
from tailfocus.data.sets import Splits
from tailfocus.errors import BadInput, note
from tailfocus.runs import images
from tailfocus.runs.folder import Refused, Run


def check_belongs_to(run: Run, config: Config) -> None:
    """Refuse a folder that holds a run with other settings, or somebody's files under the names of a run's."""
    if run.started:
        if changed := differences(run.config(), config):
            raise Refused(f"{run.folder} holds a run with other settings ({'; '.join(changed)}); use a new folder")
    elif not run.origin_file.exists():  # otherwise a run was killed as it started
        taken = [file for file in run.files if file.exists() and file not in (run.lock_file, run.error_file)]
        if taken:
            raise Refused(f"{taken[0]} would be overwritten, and is not from a run; use a new folder")


def settings_to_use(run: Run, request: Request) -> Config:
    """The request's, unless it repeats the command of a run from before the defaults changed: that keeps its own."""
    if not run.started:
        if request.unread_keys:
            raise BadInput(_unread(request.unread_keys[0]))
        return request.config
    origin = run.origin()
    if not origin.predates_defaults or _deciding(origin.command) != _deciding(request.command):
        return request.config

    stored = run.config()
    check_trusted(stored, trust=targets(request.config))
    if "root" in request.config["data"]:  # the same words may mean other data, from another working folder
        stored["data"]["root"] = request.config["data"]["root"]
    if (stored["logger"] or {}).get("entity"):  # a folder doesn't get to say whose W&B account is logged to
        stored["logger"]["entity"] = (request.config["logger"] or {}).get("entity")
    if changed := differences(stored, request.config):
        note(f"This run keeps the settings that it was started with ({'; '.join(changed)}).")
    return with_hardware_of(request.config, stored)


def check_same_data(run: Run, data: Config, sweep: Path | None = None) -> Splits | None:
    """Refuse to continue `run`, or to repeat its result, if its images or labels have changed.

    Returns the data as it is now, unless today's reader refuses it. The jobs of a `sweep` share that.
    """
    source = images.current_source(data) if sweep is None else _shared_source(json.dumps(data), sweep)
    if source is None and images.is_missing(data):
        raise Refused(
            f"looked for the data in {data['root']}, which doesn't exist; say where it is with data.root=PATH"
        )
    if source is None and not run.origin().pixel_digests:
        load_source(data)  # for the reader's own account of what is wrong
    if images.has_changed(run, data, source):
        raise Refused(f"the data has changed since {run.folder} was started; restore it, or use a new folder")
    return source


@lru_cache(maxsize=1)
def _shared_source(data_as_json: str, sweep: Path) -> Splits | None:
    return images.current_source(json.loads(data_as_json))


def _deciding(command: str) -> list[str]:
    overrides = shlex.split(command.removeprefix(PROGRAM))
    unquoted = [override.replace("'", "") for override in overrides]  # which values we quote for Hydra has changed
    return deciding(unquoted, ignored=HARDWARE)


def _unread(key: str) -> str:
    if key == "ckpt_path":
        return "nothing reads ckpt_path; to continue a run, use: tailfocus resume RUN"
    return f"nothing reads {key}, as it is no key of conf/train.yaml; add it there if your own code does"
