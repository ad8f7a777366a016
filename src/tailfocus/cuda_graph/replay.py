"""One captured training step, with all that has to happen in Python around each replay."""

from collections.abc import Callable, Sequence
from typing import Any

import pytorch_lightning as pl
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from tailfocus.cuda_graph import module_state
from tailfocus.cuda_graph.captured_step import CapturedStep, NotReplayable
from tailfocus.cuda_graph.deferred import DeferredCalls, current_values
from tailfocus.cuda_graph.optimizers import ReplayedOptimizer, state_tensors


class Replay:
    """Captures `step(batch)` at once, or raises with nothing changed.

    Args:
        step: Trains on one batch, from the forward pass to the optimiser.
        batch: An example: tensors on the module's device, in any nesting of tuples, lists and dicts.
        module: What the step trains.
        optimizer: What it trains with.
    """

    def __init__(
        self, step: Callable[[Any], Any], batch: Any, module: pl.LightningModule, optimizer: ReplayedOptimizer
    ) -> None:
        self.module = module
        self.optimizer = optimizer
        self.logging = DeferredCalls(module)
        self.output: Any = None
        self.frozen_numbers: module_state.Numbers = {}

        tensors, nesting = tree_flatten(batch)
        if not all(isinstance(each, Tensor) and each.device == module.device for each in tensors):
            raise NotReplayable("a batch holds something other than tensors on the device")

        def step_on_tensors(*fixed: Tensor) -> None:
            with self.logging.recording():
                self.output = step(tree_unflatten(fixed, nesting))
            # From one run of the step to the next, so that a flag which the first one sets is no obstacle.
            numbers = module_state.numbers(module)
            if name := module_state.changed(self.frozen_numbers, numbers):
                raise NotReplayable(f"it changes the Python number {name}")
            self.frozen_numbers = numbers

        numbers_before = module_state.numbers(module)
        try:
            with optimizer.ready_for_capture():
                state = [*module_state.tensors(module), *state_tensors(optimizer.optimizer)]
                self.captured = CapturedStep(step_on_tensors, tensors, state)
        except Exception:
            module_state.restore(numbers_before)
            raise
        self.frozen_layout = module_state.layout(module)
        self.frozen_own_numbers = module_state.own_numbers(module)

    def step(self, tensors: Sequence[Tensor]) -> Any:
        """Train on a batch's `tensors`, which must fit the captured step, and return what the step returns."""
        self.optimizer.fill_rates()
        self.captured.replay(tensors)
        self.logging.make()
        if isinstance(self.output, Tensor):  # Lightning copies a loss itself
            return self.output
        return current_values(self.output)

    def is_out_of_date(self) -> bool:
        """Whether the module has changed, as when a callback thaws a backbone. It takes too long for every step."""
        if module_state.layout(self.module) != self.frozen_layout:
            return True
        return module_state.changed(self.frozen_numbers, module_state.numbers(self.module)) is not None

    def own_number_that_changed(self) -> str | None:
        """The part of that question that is quick to answer."""
        return module_state.changed(self.frozen_own_numbers, module_state.own_numbers(self.module))
