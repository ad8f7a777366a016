"""`make bench ARGS="losses epochs"`. Prints Markdown tables. Uses a GPU if there is one."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks import commands, files, host, losses, probe, splitting, training
from tailfocus.data.cifar import cifar10

PARTS = {"losses": losses.main, "host": host.main} | {
    part.__name__: part
    for part in (
        training.epochs,
        training.start,
        training.switches,
        training.allocator,
        files.folder,
        files.scale,
        splitting.twins,
        files.predict,
        probe.heads,
        probe.probe,
        commands.after,
        commands.scoring,
        commands.decisions,
        commands.sweep,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of: {', '.join(PARTS)}")
parser.add_argument("--epochs", type=int, default=4, help="of the part `epochs`; 200 for whole runs")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no part named {unknown.pop()}")
options.data = Path(os.environ.get("TAILFOCUS_DATA", "data")).absolute()
if {"epochs", "start", "switches"} & set(options.parts or PARTS):
    cifar10(str(options.data))  # any download happens outside the timings

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["TAILFOCUS_CACHE"] = f"{scratch}/cache"
    for name in options.parts or PARTS:
        PARTS[name](options)
