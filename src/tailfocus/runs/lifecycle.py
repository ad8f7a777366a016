"""The one rule of `train` and `resume`: the same settings into the same folder continue it."""

import shlex
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tailfocus.config.composing import overridden
from tailfocus.config.loggers import ENTITY_KEY, entity_overrides, with_users_say
from tailfocus.config.request import Request
from tailfocus.config.settings import HARDWARE, Config
from tailfocus.config.trust import check_trusted, untrusted
from tailfocus.errors import BadInput, note
from tailfocus.runs import images
from tailfocus.runs.folder import Run
from tailfocus.runs.ownership import check_belongs_to, check_same_data, settings_to_use
from tailfocus.runs.signals import Stopped, stop_on_signals


class Completed(NamedTuple):
    """A finished run, and whether this process is the one to report it. With several ranks only the first is."""

    run: Run
    is_first_rank: bool


def complete(run: Run, request: Request, expected: Config | None = None, overrides: Sequence[str] = ()) -> Completed:
    """Start the run, continue it, or find it finished.

    Args:
        run: The folder.
        request: What to train.
        expected: The settings that a started folder must hold, if not the request's.
        overrides: Of `tailfocus resume`, to repeat in the hint after a stop.
    """
    try:
        if expected is None:
            expected = settings_to_use(run, request)
            request = replace(request, config=expected)
            overrides = entity_overrides(expected)
        check_belongs_to(run, expected)
        if run.finished:
            _say_that_nothing_is_trained(run, request)
            return Completed(run, is_first_rank=True)

        with stop_on_signals(), warnings.catch_warnings():  # libraries add filters as they load
            from tailfocus.runs.attempt import attempt  # only now, since importing torch takes seconds

            return Completed(*attempt(run, request, expected))
    except Stopped:
        if request.sweep:
            note(f"Stopped. To continue, run the same command with hydra.sweep.dir={shlex.quote(str(request.sweep))}")
        elif run.started:
            trust = [word for target in untrusted(request.config) for word in ("--trust", target)]
            note(f"Stopped. To continue: tailfocus resume {shlex.join([str(run.folder), *overrides, *trust])}")
        raise
    finally:
        run.remove_if_unused()


def _say_that_nothing_is_trained(run: Run, request: Request) -> None:
    data = request.config["data"]
    if images.is_missing(data):
        note(f"Nothing was trained: {run.folder} is finished. Its data is gone, so it wasn't checked for changes.")
        return
    check_same_data(run, data, request.sweep)
    note(f"Nothing was trained: {run.folder} is finished, with these settings and this data.")


def resume(run: Run, overrides: Sequence[str], trust: Sequence[str]) -> Completed:
    """Continue `run` with its stored settings. `overrides` may change the hardware, or say where the data has moved."""
    stored = run.config()
    origin = run.origin()
    config = overridden(stored, overrides, allowed=(*HARDWARE, "data.root", ENTITY_KEY))
    config = with_users_say(config, overrides)
    if run.finished:
        note(f"Nothing was trained: {run.folder} is finished.")
        return Completed(run, is_first_rank=True)
    check_trusted(stored, trust)
    if origin.parent is not None:
        raise BadInput(f"this run was being made by another command; run that again: {origin.command}")
    return complete(run, Request(config, origin.command, origin.options), stored, overrides)
