"""Recording a function as a CUDA graph, and replaying it: one launch in place of hundreds."""

import gc
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

WARM_UP_STEPS = 3  # they let cuDNN choose its kernels, and the compiler compile


class NotReplayable(RuntimeError):
    """A replay of this step would differ from running it."""


class CapturedStep:
    """`step(*batch)` as a CUDA graph. Capturing runs the step several times, and undoes all that they changed.

    Args:
        step: Takes a batch's tensors. Only its work on the device is recorded.
        batch: An example. Later batches must have the same shapes and dtypes.
        state: Every tensor that the step changes in place.
    """

    def __init__(self, step: Callable[..., None], batch: Sequence[Tensor], state: Sequence[Tensor]) -> None:
        self.step = step
        self.inputs = [tensor.clone() for tensor in batch]  # the graph reads from these addresses for good
        device = batch[0].device
        with _undone(state, device), _no_random_numbers_from_the_host(device):
            self.graph = self._capture()

    def fits(self, batch: Sequence[Tensor]) -> bool:
        """Whether `batch` is like the example."""
        if len(batch) != len(self.inputs):
            return False
        pairs = zip(self.inputs, batch, strict=True)
        return all(fixed.shape == given.shape and fixed.dtype == given.dtype for fixed, given in pairs)

    def replay(self, batch: Sequence[Tensor]) -> None:
        """Take the step on `batch`."""
        for fixed, given in zip(self.inputs, batch, strict=True):
            fixed.copy_(given)
        self.graph.replay()

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_STEPS):
                    self.step(*self.inputs)
                # A step that waits for the device fails cleanly here; inside a capture it would not.
                torch.cuda.set_sync_debug_mode("error")
                self.step(*self.inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()
        gc.collect()  # freeing an earlier run's graph during the capture would spoil it
        usual_stream = torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.step(*self.inputs)
        except Exception:
            torch.cuda.set_stream(usual_stream)  # torch stays on the other if ending the capture fails
            raise
        return graph


@contextmanager
def _undone(state: Sequence[Tensor], device: torch.device) -> Iterator[None]:
    """Put `state` and the random generators back afterwards, in place."""
    values = [tensor.detach().clone() for tensor in state]
    python_generator = random.getstate()
    numpy_generator = np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python_generator)
        np.random.set_state(numpy_generator)
        with torch.no_grad():
            for tensor, value in zip(state, values, strict=True):
                if not tensor.equal(value):  # some can't be written to, such as an expanded view
                    tensor.copy_(value)
                tensor.grad = None


@contextmanager
def _no_random_numbers_from_the_host(device: torch.device) -> Iterator[None]:
    """A graph draws anew from the device's generator, but would repeat the host's numbers for ever."""

    def generators() -> bytes:
        states = [random.getstate(), np.random.get_state()]
        if device.type != "cpu":
            states.append(torch.get_rng_state().numpy().tobytes())
        return pickle.dumps(states)

    before = generators()
    yield
    if generators() != before:
        raise NotReplayable("it draws random numbers on the host")
