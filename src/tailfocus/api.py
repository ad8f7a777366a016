"""`tailfocus.train`, for scripts and notebooks."""

import gc
import signal

from hydra.types import RunMode

from tailfocus.config.composing import composed
from tailfocus.config.request import request_from
from tailfocus.errors import BadInput, is_bad_input, one_line
from tailfocus.runs import Run
from tailfocus.runs.lifecycle import complete
from tailfocus.runs.signals import Stopped


def train(*overrides: str) -> Run:
    """Train as `python train.py OVERRIDES` does, and return the finished run.

        run = tailfocus.train("data=digits", "loss=ce")
        print(run.folder, run.results().test_adjusted.balanced_accuracy)

    A folder that holds this very run is continued, or returned at once if it is finished.

    Raises:
        BadInput: Where the command would end with one line.
        KeyboardInterrupt: After Ctrl-C. The run can be resumed.
    """
    gc.collect()  # a Trainer is full of cycles, so an earlier call's tensors linger, even if it failed
    try:
        if any(override.startswith("-") for override in overrides):
            raise BadInput("tailfocus.train takes only KEY=VALUE; for a sweep, call it in a loop")
        node = composed(overrides)
        if node.hydra.mode == RunMode.MULTIRUN or node.hydra.runtime.choices["launcher"]:
            raise BadInput("tailfocus.train trains one run; for a sweep, call it in a loop or use train.py")
        run, _ = complete(Run(node.hydra.run.dir), request_from(node, node.hydra))
    except Stopped as stop:
        if stop.signal == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    except Exception as error:
        if is_bad_input(error) and not isinstance(error, BadInput):  # Hydra's and Lightning's own kinds
            raise BadInput(one_line(error)) from error
        raise
    return run
