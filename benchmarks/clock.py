import time

import pytorch_lightning as pl
import torch


class Clock(pl.Callback):
    """Prints the time of the first step, then of each epoch's end, for `measure.timed` to read."""

    def on_train_batch_start(self, trainer, *_):
        if not trainer.global_step:
            print("\nclock", time.time(), flush=True)

    def on_train_epoch_end(self, trainer, module):
        if module.device.type == "cuda":
            torch.cuda.synchronize()
        print("\nclock", time.time(), flush=True)
