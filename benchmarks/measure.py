"""Clocks and memory gauges that treat us and the peers alike."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
TRAIN = [sys.executable, str(ROOT / "train.py")]
TAILFOCUS = [sys.executable, "-m", "tailfocus"]
CLOCKED = "+trainer.callbacks=[{_target_:benchmarks.clock.Clock}]"


class Timing(NamedTuple):
    seconds: float
    marks: list[float]  # from `Clock`: when the first step began, then when each epoch ended

    @property
    def epoch(self) -> float:
        """The median, after the first as a warm-up."""
        return statistics.median(end - start for start, end in pairwise(self.marks[1:]))


class Memory(NamedTuple):
    """Over a process and its children, with shared pages counted once."""

    megabytes: float
    own_megabytes: float  # without mapped files, which the system can take back
    seconds: float = 0.0  # of the run under the gauge, so a little too many, and not to be set against a peer's


def timed(*command: object, check: bool = True) -> Timing:
    """Run `command` with nothing beside it. With `check`, its failure ends the benchmark."""
    start = time.time()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=_environment(), check=False)
    seconds = time.time() - start
    if check and done.returncode:
        sys.exit(done.stdout + done.stderr)
    clocks = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("clock ")]
    return Timing(seconds, [float(clock) - start for clock in clocks])


def peak_memory(*command: object) -> Memory:
    """Run `command` for its memory alone. Linux only; 0 elsewhere.

    A reading walks the page tables of every process, so it would slow a loop with many workers more than one with none.
    """
    readings = [Memory(0.0, 0.0)]
    start = time.time()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=_environment())
        while child.poll() is None:
            readings.append(_memory(child.pid))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
        if child.returncode:
            log.seek(0)
            sys.exit(log.read())
    most = max(each.megabytes for each in readings)
    most_own = max(each.own_megabytes for each in readings)
    return Memory(most, most_own, time.time() - start)


def _environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(ROOT), "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def _memory(pid: int) -> Memory:
    totals = {"Pss:": 0.0, "Pss_Anon:": 0.0}
    with suppress(psutil.Error, OSError):  # a process may end at any moment
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines():
                name, kilobytes, *_ = line.split()
                if name in totals:
                    totals[name] += int(kilobytes) / 1024
    return Memory(totals["Pss:"], totals["Pss_Anon:"])


def medians(functions: dict[str, Callable[[], object]], seconds: float = 1.0) -> dict[str, float]:
    """Seconds a call, over about `seconds` in all. The functions take turns, so that a slow moment hits them all."""
    for function in 2 * list(functions.values()):  # to warm up, and to compile
        function()
    times: dict[str, list[float]] = {name: [] for name in functions}
    rounds = 0
    end = time.perf_counter() + seconds
    while rounds < 5 or time.perf_counter() < end:
        rounds += 1
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def heading(title: str, *columns: str) -> None:
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    """Print a row of it, with floats to three digits."""
    print("|", " | ".join(_text(cell) for cell in cells), "|", flush=True)


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.3g}" if cell < 100 else f"{cell:,.0f}"
