"""Training in several processes, called ranks. Rank 0 alone writes to the run folder."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning.strategies import Strategy

from tailfocus.config.settings import Config
from tailfocus.config.trainer import bare_trainer


@contextmanager
def joined_ranks(config: Config) -> Iterator[Strategy]:
    """Start the other ranks and connect now, not in `fit`, since they must first agree on a run folder.

    It gives a strategy to broadcast and wait with. With one device there is nothing to join, and those do nothing.
    """
    trainer = bare_trainer(config)
    launcher = trainer.strategy.launcher
    try:
        if launcher:
            launcher.launch(lambda: None, trainer=trainer)
        trainer.strategy.setup_environment()
        yield trainer.strategy
    except BaseException:
        if launcher:  # the ranks that we started would wait for us for half an hour
            launcher.kill(signal.SIGKILL)
        raise
