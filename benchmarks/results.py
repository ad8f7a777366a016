"""`make results`: trains what is missing, and rewrites the table in docs/results.md."""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tailfocus.config.overrides import job_name
from tailfocus.report.comparison_tables import markdown_table
from tailfocus.report.text import Table
from tailfocus.runs import Run

ROOT = Path(__file__).parent.parent
SEEDS, SHORT = (0, 1, 2), ("trainer.max_epochs=12", "mixing=none")


class Row(NamedTuple):
    overrides: str
    published: str = ""  # top-1 on CIFAR-10-LT / CIFAR-100-LT
    cifar100: str | None = ""  # further overrides there, or None to leave it out
    rebalance: bool = False


DEFAULT = Row("loss=focal", cifar100=None)
METHODS = [
    Row("loss=ce"),
    Row("loss=focal"),
    Row("loss=focal_alt", cifar100=None),
    Row("loss=focal_softmax", cifar100=None),
    Row("loss=focal loss.tau=0.5", cifar100=None),
    Row("loss=focal loss.alpha=null loss.reduction=batchmean weighting=class_balanced"),
    Row("loss=ldam weighting=deferred"),
    Row("loss=logit_adjusted"),
    Row("loss=vs", cifar100="loss.gamma=0.05 loss.tau=1.0"),
    Row("loss=ce sampling=balanced", cifar100=None),
    Row("loss=ce mixing=mixup", cifar100=None),
    Row("loss=ce augment=strong", cifar100=None),
    Row("loss=ce", rebalance=True),
]
RECIPES = [
    Row("experiment=ce", "71.95 / 37.73"),
    Row("experiment=focal", "71.56 / 37.22"),
    Row("experiment=cb_focal", "75.20 / 38.56"),
    Row("experiment=ce", "74.99 / 40.26", rebalance=True),
    Row("experiment=ldam_drw", "77.73 / 42.47"),
    Row("experiment=balanced_softmax", "77.54 / 42.99"),
    Row("experiment=vs", "80.29 / 42.67"),
    Row("experiment=best", "89.58 / 58.41"),
]


class Cell(NamedTuple):
    overrides: list[str]
    rebalance: bool

    def run(self, rebalanced=None):
        suffix = ",rebalanced" * (self.rebalance if rebalanced is None else rebalanced)
        return Run(options.out / (job_name(self.overrides) + suffix))

    def make(self, threads):
        if self.run().finished:
            return
        source = self.run(rebalanced=False).folder
        commands = [["train", *self.overrides, "logger=none", f"hydra.run.dir={source}"]]
        commands += [["rebalance", source, "--out", self.run().folder]] * self.rebalance
        for command in commands:
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            subprocess.run([sys.executable, "-m", "tailfocus", *command], env=environment, check=True)


def cells(row, data, *more):
    if data == "cifar100" and row.cifar100 is None:
        return []
    own = [*shlex.split(options.cifar100), *row.cifar100.split()] if data == "cifar100" else []
    return [Cell([*more, *row.overrides.split(), *own, f"seed={seed}"], row.rebalance) for seed in SEEDS]


def line(title, row, *more):
    texts, seconds = [], []
    for data in ("cifar10", "cifar100"):
        runs = [cell.run().metrics() for cell in cells(row, data, *more) if cell.run().finished]
        seconds = seconds or [run["seconds"] for run in runs]
        for block in ("test", "test_adjusted"):
            scores = [100 * run[block]["balanced_accuracy"] for run in runs if block in run]
            whole = len(scores) == len(SEEDS)
            texts.append(f"{statistics.fmean(scores):.1f} ± {statistics.stdev(scores):.1f}" if whole else "-")
    command = f"`{row.overrides}`" + ", then `rebalance`" * row.rebalance
    return [title, command, *texts, f"{statistics.median(seconds):.0f}" if seconds else "not measured", row.published]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--recipes", action="store_true", help="run the published recipes and ours, on a GPU")
parser.add_argument("--cifar100", default="data=cifar100", help="the overrides that select CIFAR-100-LT")
parser.add_argument("--out", type=Path, default=Path("runs/results"))
options = parser.parse_args()

ON_CPU, ON_GPU, CORES = "trainer.accelerator=cpu", "trainer.accelerator=gpu", os.cpu_count()
if options.recipes:
    for cell in (cell for row in RECIPES for data in ("cifar10", "cifar100") for cell in cells(row, data, ON_GPU)):
        cell.make(CORES)
else:
    for cell in cells(DEFAULT, "cifar10", ON_CPU):
        cell.make(CORES)
    with ThreadPoolExecutor(CORES) as pool:
        for data in ("cifar10", "cifar100"):
            list(
                pool.map(
                    lambda cell: cell.make(1), (cell for row in METHODS for cell in cells(row, data, *SHORT, ON_CPU))
                )
            )

header = ["Recipe", "Overrides", "CIFAR-10-LT", "corrected", "CIFAR-100-LT", "corrected", "Seconds", "Published"]
lines = [
    line("default", DEFAULT),
    *(line("12 epochs", row, *SHORT) for row in METHODS),
    *(line("GPU", row) for row in RECIPES),
]
page = ROOT / "docs/results.md"
# A row that wasn't run here, such as the CPU's on a GPU machine, keeps its figures.
earlier = {tuple(row[:2]): row for row in (text[2:-2].split(" | ") for text in page.read_text().splitlines())}
lines = [earlier.get(tuple(row[:2]), row) if "not measured" in row else row for row in lines]
table = markdown_table(Table(header, lines)).replace("| --- | ---: |", "| --- | --- |", 1)
page.write_text(re.sub(r"(?m)^\| Recipe \|.*\n(\|.*\n)*", lambda _: table, page.read_text()))
print(table)
