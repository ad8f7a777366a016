"""How a failure or a remark reaches the user."""

import errno
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# The errors of these modules are about the config, so they are bad input too.
CONFIG_ERROR_MODULES = ("hydra.errors", "omegaconf.errors", "lightning_fabric.utilities.exceptions")
# submitit raises this in a job that has used up its requeues.
OUT_OF_TIME_ERROR = "UncompletedJobError"
# When the host's memory runs out, torch raises a plain RuntimeError with one of these.
HOST_MEMORY_MESSAGES = ("DefaultCPUAllocator", "std::bad_alloc")
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")

# torch.cuda is not among these: its warning is the only sign of a driver that is too old.
CHATTY_MODULES = r"(pytorch_lightning|lightning_\w+|torch\.(onnx|export|optim|_\w+)|copyreg)"
CHATTY_LOGGERS = ("pytorch_lightning", "lightning_fabric", "lightning", "torch.onnx", "onnxscript", "huggingface_hub")


class BadInput(ValueError):
    """Something that the user can mend, such as a setting, a file or a folder. The message says what and how."""


class Diverged(BadInput):
    """The loss or the network's outputs are NaN or infinite."""


def missing_extra(feature: str, extra: str) -> BadInput:
    """The error for a `feature` whose optional dependencies, the `extra` of that name, aren't installed."""
    return BadInput(f'{feature} needs an extra; in the checkout, run: pip install -e ".[{extra}]"')


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Turn the system's refusal into a `BadInput` such as "cannot read labels.csv: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot {action} {path}: {error.strerror or error}") from error


def is_bad_input(error: Exception) -> bool:
    """Whether the user's input is at fault, and not the code."""
    return isinstance(error, BadInput) or type(error).__module__ in CONFIG_ERROR_MODULES


def one_line(error: Exception) -> str:
    """The error's message, without the internals that OmegaConf appends to it."""
    message, _, _ = str(error).partition("    full_key:")
    return message.rstrip()


def describe(error: Exception) -> str:
    """One line for bad input. Anything else is a fault in the code, and keeps its traceback."""
    full_traceback = "".join(traceback.format_exception(error)).rstrip()
    if os.environ.get("HYDRA_FULL_ERROR") == "1":
        return full_traceback
    if _is_out_of_host_memory(error):
        return "error: this machine is out of memory; lower data.batch_size or data.size"
    kind = type(error).__name__  # by name, since this file must not import torch or submitit
    if kind == "OutOfMemoryError":
        return "error: the GPU is out of memory; lower data.batch_size or data.size"
    if is_bad_input(error) or kind == OUT_OF_TIME_ERROR:
        return f"error: {one_line(error)}"
    return full_traceback


def _is_out_of_host_memory(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError):
        return any(message in str(error) for message in HOST_MEMORY_MESSAGES)
    return isinstance(error, MemoryError)


def note(message: str) -> None:
    """Tell the user, once however many ranks there are."""
    is_first_rank = not any(int(os.environ.get(name, 0)) for name in RANK_VARIABLES)
    if is_first_rank:
        print(message, file=sys.stderr, flush=True)


def some(items: Sequence[object], most: int = 5, between: str = ", ") -> str:
    """A list for a message, cut after `most` items: "a, b, and 3 more"."""
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"and {len(items) - most:,} more")
    return between.join(shown)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide the libraries' tips and banners for a while. Warnings from the user's own code still show.

    Enter it after importing them, since they set their own log levels as they load.
    """
    loggers = [logging.getLogger(name) for name in CHATTY_LOGGERS]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=CHATTY_MODULES)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
