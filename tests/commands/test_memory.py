"""Running out of memory is the user's to mend, so it ends in one line."""

import mmap

import numpy as np
import pytest
import torch
from product import attempt

from tailfocus import training
from tailfocus.errors import describe

TOO_MUCH = 2**60  # bytes: beyond any address space, so nothing is really taken
LINE = "error: this machine is out of memory; lower data.batch_size or data.size"


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(TOO_MUCH, dtype=torch.uint8),
        lambda: np.empty(TOO_MUCH, np.uint8),
        lambda: bytearray(TOO_MUCH),
        lambda: mmap.mmap(-1, TOO_MUCH),
    ],
    ids=["torch", "numpy", "python", "mmap"],
)
def test_a_refused_allocation_is_one_line(monkeypatch, allocate):
    monkeypatch.setattr(training, "make_trainer", lambda *_: allocate())
    outcome = attempt("run")
    assert (outcome.status, outcome.err.splitlines()[-1]) == (1, LINE)
    assert "Traceback" not in outcome.err


def test_other_errors_of_those_types_keep_their_account():
    assert describe(RuntimeError("a slip")) == "RuntimeError: a slip"
    assert describe(OSError(2, "gone")) == "FileNotFoundError: [Errno 2] gone"
