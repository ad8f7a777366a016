"""Runs that a signal meets at a known place, however fast or slow the machine is."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytorch_lightning as pl

from tailfocus.runs import checkpoints

HOLD = "+trainer.callbacks=[{_target_:held.Hold}]"


class Hold(pl.Callback):
    """Waits in epoch 2 until the process is stopped, in the first attempt of a run that has $HOLD set.

    It writes its process id to the file `held` in the run folder.
    """

    def on_train_start(self, trainer, module):
        self.file = Path(trainer.default_root_dir, "held")
        self.should_hold = "HOLD" in os.environ and not self.file.exists()

    def on_train_epoch_start(self, trainer, module):
        if not self.should_hold or trainer.current_epoch != 2:
            return
        if trainer.is_global_zero:
            partial = self.file.with_suffix(".new")
            partial.write_text(str(os.getpid()))
            partial.rename(self.file)
        while True:
            time.sleep(0.05)


def wait_until_held(process, below):
    """The folder of the run that is being held, and the id of the process that trains it."""
    while not (files := list(Path(below).rglob("held"))):
        assert process.poll() is None, "it ended before it was held"
        time.sleep(0.05)
    return files[0].parent, int(files[0].read_text())


class StopOnce(pl.Callback):
    """Sends SIGTERM in the first attempt, once `epochs` have ended, as if only the first had been worth saving.

    With `kill`, it sends SIGKILL, and first to W&B's own process, as the end of a job on a cluster does.
    """

    def __init__(self, epochs, kill=False):
        self.epochs_left = epochs
        self.kill = kill

    def on_train_epoch_start(self, trainer, module):
        stopped = Path(trainer.default_root_dir, "stopped")
        if stopped.exists():
            return
        checkpoints.PATIENCE = checkpoints.LONGEST_WAIT = 1e9
        if self.epochs_left == 0:
            stopped.touch()
            if self.kill:
                for process in (*psutil.Process().children(recursive=True), psutil.Process()):
                    process.kill()
            signal.raise_signal(signal.SIGTERM)
        self.epochs_left -= 1
