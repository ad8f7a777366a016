"""`tailfocus resume`, and the one rule that `train` shares: the same settings into the same folder continue it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tailfocus.errors import Stopped, note
from tailfocus.config.overrides import overridden
from tailfocus.report.terminal import print_run
from tailfocus.runs import Job, Run
from tailfocus.config.settings import HARDWARE, Config, check_trusted


def main(run: Path, overrides: list[str], trust: list[str]) -> None:
    folder = Run.open(run)
    stored, command = folder.config(), folder.origin()["command"]
    if not folder.finished:
        check_trusted(stored, tuple(trust))
        if "rebalance" in stored:
            raise ValueError(f"this run was being made by another command; run that again: {command}")
    config = overridden(stored, overrides, (*HARDWARE, "data.root"))
    again = [*overrides, *(word for name in trust for word in ("--trust", name))]
    if complete(folder, config, Job(command), expected=stored, again=again):
        print_run(folder.metrics(), folder.folder)


def complete(
    run: Run, config: Config, job: Job, expected: Config | None = None, again: Sequence[str] = ()
) -> Run | None:
    """Start, continue or just return the run. Ranks other than 0 get None.

    The folder must be new or hold the `expected` settings, by default `config`. `again` is what `resume` must
    be given after a stop.
    """
    run.check_belongs_to(expected or config)
    if run.finished:
        return run
    try:
        from tailfocus.job import train

        return train(run, config, job, expected or config)
    except Stopped:
        if job.sweep:
            note(f"Stopped. To continue, run the same command with hydra.sweep.dir={shlex.quote(str(job.sweep))}")
        elif run.started:
            note(f"Stopped. To continue: tailfocus resume {shlex.join([str(run.folder), *again])}")
        raise
