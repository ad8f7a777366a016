"""Replays a step as a CUDA graph: one launch in place of hundreds."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pytorch_lightning as pl
import torch
from torch import Tensor

from tailfocus.errors import note

WARM_UP_STEPS = 3  # they let cuDNN choose kernels, the compiler compile, and the optimiser make its state


def why_not_captured(trainer: pl.Trainer) -> str | None:
    obstacles = {
        f"the {trainer.strategy.root_device.type} accelerator": trainer.strategy.root_device.type != "cuda",
        "training on several devices": isinstance(trainer.strategy, pl.strategies.ParallelStrategy),
        "float16's loss scaling": trainer.precision == "16-mixed",
        "anomaly detection": torch.is_anomaly_enabled(),
    }
    return next((obstacle for obstacle, present in obstacles.items() if present), None)


@contextmanager
def undone(state: Callable[[], list[Tensor]], device: torch.device) -> Iterator[None]:
    """Put `state` and the random generators back afterwards, in place.

    State that is new by then is zeroed, which for SGD, AdamW and Muon is the same as having none.
    """
    before = {id(tensor): (tensor, tensor.detach().clone()) for tensor in state()}
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        with torch.no_grad():
            for tensor in state():
                tensor.copy_(before[id(tensor)][1]) if id(tensor) in before else tensor.zero_()
                tensor.grad = None


class CapturedStep:
    """`step(*batch)` as a graph, captured on first use. `state()` lists every tensor that the step changes."""

    def __init__(self, step: Callable[..., None], state: Callable[[], list[Tensor]]) -> None:
        self.step, self.state = step, state
        self.inputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None

    def replay(self, *batch: Tensor) -> bool:
        """False, with nothing done, if the step can't be captured."""
        if not self.inputs:
            self.inputs = [tensor.clone() for tensor in batch]
            try:
                with undone(self.state, batch[0].device):
                    self.graph = self._capture()
            except RuntimeError as error:
                note(f"The step runs without a CUDA graph, because capturing failed: {str(error).splitlines()[0]}")
        if self.graph is None:
            return False
        for fixed, tensor in zip(self.inputs, batch, strict=True):
            fixed.copy_(tensor)
        self.graph.replay()
        return True

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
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
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self.step(*self.inputs)
        return graph
