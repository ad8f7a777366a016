"""One captured training step, with all that has to happen in Python around each replay."""

from collections.abc import Callable, Sequence
from typing import Any

import pytorch_lightning as pl
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchmetrics import Metric, MetricCollection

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

        tensors, nesting = tree_flatten(batch)
        if not all(isinstance(each, Tensor) and each.device == module.device for each in tensors):
            raise NotReplayable("a batch holds something other than tensors on the device")

        def step_on_tensors(*fixed: Tensor) -> None:
            with self.logging.recording():
                self.output = step(tree_unflatten(fixed, nesting))

        with optimizer.ready_for_capture():
            state = [*self._module_tensors(), *state_tensors(optimizer.optimizer)]
            self.captured = CapturedStep(step_on_tensors, tensors, state)
        self.frozen_layout = self._layout()

    def step(self, tensors: Sequence[Tensor]) -> Any:
        """Train on a batch's `tensors`, which must fit the captured step, and return what the step returns."""
        self.optimizer.fill_rates()
        self.captured.replay(tensors)
        self.logging.make()
        if isinstance(self.output, Tensor):  # Lightning copies a loss itself
            return self.output
        return current_values(self.output)

    def module_changed(self) -> bool:
        """Whether the graph trains something else than the module now would, as after a callback thaws a backbone."""
        return self._layout() != self.frozen_layout

    def _layout(self) -> list[object]:
        """Where the tensors are, and the layers' Python numbers, such as `training` and a loss's `gamma`."""
        layout: list[object] = [(tensor.data_ptr(), tensor.requires_grad) for tensor in self._module_tensors()]
        for part in self.module.modules():
            if part is not self.module and not isinstance(part, Metric | MetricCollection):
                layout += [value for value in vars(part).values() if isinstance(value, int | float)]
        return layout

    def _module_tensors(self) -> list[Tensor]:
        """Parameters, buffers, and tensors kept as plain attributes, such as a running sum of the loss."""
        tensors = [*self.module.parameters(), *self.module.buffers()]
        for part in self.module.modules():
            if not isinstance(part, Metric):  # their updates are deferred
                tensors += [value for value in vars(part).values() if isinstance(value, Tensor)]
        return tensors
