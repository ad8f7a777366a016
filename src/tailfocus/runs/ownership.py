"""Whose folder is this? The same settings continue a run; anything else is refused before a file is touched."""

import shlex
from pathlib import Path

from tailfocus.config.overrides import deciding
from tailfocus.config.request import PROGRAM, Request
from tailfocus.config.settings import HARDWARE, Config, differences, targets, with_hardware_of
from tailfocus.config.trust import check_trusted
from tailfocus.errors import BadInput, note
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
    if not run.finished:
        check_trusted(stored, trust=targets(request.config))
    if "root" in request.config["data"]:  # the same words may mean other data, from another working folder
        stored["data"]["root"] = request.config["data"]["root"]
    if changed := differences(stored, request.config):
        note(f"This run keeps the settings that it was started with ({'; '.join(changed)}).")
    return with_hardware_of(request.config, stored)


def check_output(run: Run, out: Path, suffix: str) -> None:
    """A command's `--out` must not replace a file of the run, its labels, or an image given by a slip."""
    if out.suffix.lower() != suffix:
        raise BadInput(f"--out must end in {suffix}, not {out.name}")
    labels = Path(run.config()["data"].get("root") or run.folder)
    if out.resolve() in [path.resolve() for path in (*run.files, labels)]:
        raise BadInput(f"{out} is one of the run's own files; choose another name")


def _deciding(command: str) -> list[str]:
    return deciding(shlex.split(command.removeprefix(PROGRAM)), ignored=HARDWARE)


def _unread(key: str) -> str:
    if key == "ckpt_path":
        return "nothing reads ckpt_path; to continue a run, use: tailfocus resume RUN"
    return f"nothing reads {key}; a key of your own belongs in conf/train.yaml, or in a ${{...}} that uses it"
