"""How a failure or a signal reaches the user."""

import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

# What bad input raises. Anything else is a fault in the code, and keeps its traceback.
BAD_INPUT = (ValueError, OSError, FloatingPointError, ImportError)
BAD_CONFIG = ("hydra.errors", "omegaconf.errors", "lightning_fabric.utilities.exceptions")


class BadInput(ValueError):
    """Something that the user can mend, such as a setting, a file or a folder. The message says what and how."""


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's refusal into a `BadInput` such as "cannot read labels.csv: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot {action} {path}: {error.strerror or error}") from error


def describe(error: Exception) -> str:
    brief = os.environ.get("HYDRA_FULL_ERROR") != "1"
    if brief and type(error).__name__ == "OutOfMemoryError":
        return "error: the GPU is out of memory; lower data.batch_size or data.size"
    if brief and (isinstance(error, BAD_INPUT) or type(error).__module__ in BAD_CONFIG):
        return f"error: {str(error).partition('    full_key:')[0].rstrip()}"  # OmegaConf appends its internals
    return "".join(traceback.format_exception(error)).rstrip()


def note(message: str) -> None:
    """Tell the user, once however many ranks there are."""
    if not any(int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")):
        print(message, file=sys.stderr, flush=True)


def some(items: Sequence[object], most: int = 5, between: str = ", ") -> str:
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return between.join([*map(str, items[:most]), *rest])


class Stopped(SystemExit):
    """SIGTERM or Ctrl-C, with the shell's exit status for it."""


def exit_on_signals() -> None:
    def stop(number: int, _: FrameType | None) -> None:
        raise Stopped(128 + number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def quiet_libraries() -> None:
    """Call after importing them. Warnings from the user's own code still show."""
    warnings.filterwarnings(
        "ignore", module=r"(pytorch_lightning|lightning_\w+|torch\.(onnx|export|optim|_\w+|cuda)|copyreg)"
    )
    for name in ("pytorch_lightning", "lightning_fabric", "lightning", "torch.onnx", "onnxscript", "huggingface_hub"):
        logging.getLogger(name).setLevel(logging.ERROR)
