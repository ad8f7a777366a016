"""The host's time for a replayed step: all but the graph, whose replay here does nothing. It needs no GPU."""

import statistics
import time
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import patch

import pytorch_lightning as pl

import tailfocus
from benchmarks.measure import heading, row
from tailfocus.cuda_graph import captured_step, obstacles

STARTS = []


class StepClock(pl.Callback):
    def on_train_batch_start(self, *_):
        STARTS.append(time.perf_counter())


def empty_graph(captured):
    captured.step(*captured.inputs)
    return SimpleNamespace(replay=lambda: None)


def main(_):
    heading("The host's time for a replayed step", "Network", "Microseconds")
    small_batches = ["data=digits", "data.batch_size=4", "data.val_fraction=0", "trainer.max_epochs=20"]
    quiet = ["logger=none", "trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
    clocked = "+trainer.callbacks=[{_target_:benchmarks.host.StepClock}]"
    with (
        patch.object(obstacles, "GRAPH_DEVICES", ("cpu",)),
        patch.object(captured_step.CapturedStep, "_capture", empty_graph),
    ):
        for model in ("convnet", "resnet32"):
            STARTS.clear()
            tailfocus.train(*small_batches, *quiet, clocked, f"model={model}")
            row(model, 1e6 * statistics.median(end - start for start, end in pairwise(STARTS)))
