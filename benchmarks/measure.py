"""Clocks and memory gauges that treat us and the peers alike."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
TRAIN = [sys.executable, str(ROOT / "train.py")]
TAILFOCUS = [sys.executable, "-m", "tailfocus"]
CLOCKED = "+trainer.callbacks=[{_target_:benchmarks.clock.Clock}]"


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak over the process and its children, with shared pages counted once
    own_megabytes: float  # the same without mapped files, which the system can take back
    marks: list[float]  # from `Clock`: when the first step began, then when each epoch ended

    @property
    def epoch(self) -> float:
        """The median, after the first as a warm-up."""
        return statistics.median(end - start for start, end in zip(self.marks[1:], self.marks[2:], strict=False))


def timed(*command: object, check: bool = True) -> Timing:
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    peak = own = 0.0
    with tempfile.TemporaryFile("w+") as log:
        start = time.time()
        child = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=environment)
        while child.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
            total, private = _memory(child.pid)
            peak, own = max(peak, total), max(own, private)
        seconds = time.time() - start
        log.seek(0)
        lines = log.read().splitlines()
    if check and child.returncode:
        sys.exit("\n".join(lines))
    return Timing(seconds, peak, own, [float(line.split()[1]) - start for line in lines if line.startswith("clock ")])


def _memory(pid: int) -> tuple[float, float]:
    """Linux only; 0 elsewhere."""
    totals = {"Pss:": 0.0, "Pss_Anon:": 0.0}
    with suppress(psutil.Error, OSError):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            for name, value, *_ in map(str.split, Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()):
                if name in totals:
                    totals[name] += int(value) / 1024
    return totals["Pss:"], totals["Pss_Anon:"]


def medians(functions: dict[str, Callable[[], object]], seconds: float = 1.0) -> dict[str, float]:
    """Seconds a call. The functions take turns, so that a slow moment hits them all."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    while min(map(len, times.values())) < 7 or sum(sum(each[2:]) for each in times.values()) < seconds:
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[2:]) for name, each in times.items()}


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    texts = ((f"{cell:.3g}" if cell < 100 else f"{cell:,.0f}") if isinstance(cell, float) else cell for cell in cells)
    print("|", " | ".join(map(str, texts)), "|", flush=True)
