import pytorch_lightning as pl
import torch


class Check(pl.Callback):
    """Ranks that see different images only agree if gradients and BatchNorm's statistics are shared."""

    def on_validation_end(self, trainer, module):
        states = [None] * trainer.world_size
        torch.distributed.all_gather_object(states, module.state_dict())
        torch.testing.assert_close(*states, rtol=0, atol=0)
