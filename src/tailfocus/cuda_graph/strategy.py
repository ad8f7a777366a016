"""The Lightning side of graph replay."""

from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves

from tailfocus.cuda_graph.captured_step import NotReplayable
from tailfocus.cuda_graph.deferred import detached
from tailfocus.cuda_graph.obstacles import has_transfer_hooks, obstacle, say_uncaptured
from tailfocus.cuda_graph.optimizers import ReplayedOptimizer
from tailfocus.cuda_graph.replay import Replay
from tailfocus.errors import BadInput, note


class CudaGraphStrategy(SingleDeviceStrategy):
    """Trains on one GPU, replaying the whole step as a CUDA graph: `training_step`, backward, clipping, optimiser.

    A small network spends its time launching kernels one by one from Python. A graph launches them all at once.

        trainer = pl.Trainer(accelerator="gpu", devices=1, strategy=CudaGraphStrategy())

    **The contract.** A replay repeats the step's work on the device, and runs none of its Python. So in
    `training_step`, and in the module's hooks around the backward pass:

    1. Use no Python value that changes between steps, such as `batch_idx`, `self.current_epoch` or a number from a
       generator of your own. Keep such a value in a tensor on the device, and change it in place from outside the step.
    2. Count on no effect in Python, such as appending to a list. `self.log`, updates of torchmetrics objects, the
       returned value, and schedulers work as usual. Gradients exist only inside the step.

    Where the strategy can tell that a replay would be wrong, it runs the step without a graph and says why, once.
    """

    def __init__(self) -> None:
        super().__init__()
        self._devices: list[torch.device] = []
        self._replay: Replay | None = None
        self._enabled = False  # whether this fit may use a graph
        self._takes_whole_step = False  # whether `training_step` is doing the backward pass and the optimiser's step
        self._needs_ordinary_step = True  # in which the optimiser makes its state, before a capture
        self._has_seen_another_shape = False
        self._has_transfer_hooks = True

    @property
    def parallel_devices(self) -> list[torch.device]:
        """The Trainer tells a strategy of its `accelerator` and `devices` by setting this."""
        return self._devices

    @parallel_devices.setter
    def parallel_devices(self, devices: list[torch.device]) -> None:
        if len(devices) != 1:
            raise BadInput(f"CudaGraphStrategy trains on one device, not {len(devices)}; pass devices=1")
        self._devices = devices
        self._root_device = devices[0]

    def on_train_start(self) -> None:
        """Runs after a checkpoint is restored, so the step is captured with the restored tensors."""
        self._enabled = True
        self._needs_ordinary_step = not any(optimizer.state for optimizer in self.optimizers)
        self._has_seen_another_shape = False
        self._has_transfer_hooks = has_transfer_hooks(self._module.trainer)
        if reason := obstacle(self._module.trainer):
            self._give_up(reason)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Look for what has changed since the capture."""
        if self._enabled and self._module.trainer.accumulate_grad_batches != 1:  # a callback may turn it on
            self._give_up("gradients are accumulated")
        elif self._replay is None:
            return
        elif self._replay.optimizer.settings_changed():
            self._give_up("a setting of the optimiser other than its rate changes during training")
        elif batch_idx == 0 and self._replay.is_out_of_date():
            self._replay = None  # it is captured anew, after an ordinary step
            self._needs_ordinary_step = True
        elif name := self._replay.own_number_that_changed():
            self._give_up(f"the Python number {name} changes between steps")

    def batch_to_device(self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0) -> Any:
        """Lightning's hooks for this take a sixth of the host's time for a replayed step, even with nothing to do."""
        is_plain = self._replay is not None and not self._has_transfer_hooks and isinstance(batch, tuple | list)
        if is_plain and all(isinstance(each, Tensor) and each.device == self.root_device for each in batch):
            return batch
        return super().batch_to_device(batch, device, dataloader_idx)

    # An ordinary step of Lightning's:        A replayed one:
    #
    #   optimizer_step(closure)                 optimizer_step(closure)
    #       closure()                               closure()
    #           training_step                           training_step: the graph of `_whole_step`, which does it all
    #           zero_grad, backward                     (skipped)
    #       clipping, optimizer.step                (skipped)
    #
    # Lightning still counts the step, moves the schedulers and calls the callbacks.

    def optimizer_step(self, optimizer: Optimizer, closure: Any, model: Any = None, **kwargs: Any) -> Any:
        if not self._enabled or self._needs_ordinary_step:
            self._needs_ordinary_step = False
            return super().optimizer_step(optimizer, closure, model, **kwargs)
        closure._zero_grad_fn = None
        closure._backward_fn = None
        self._takes_whole_step = True
        try:
            return closure()
        finally:
            self._takes_whole_step = False

    def training_step(self, *args: Any, **kwargs: Any) -> Any:
        if not self._takes_whole_step:
            return super().training_step(*args, **kwargs)

        batch, *other_args = args
        if self._replay is None:
            self._capture(batch, other_args)
        if self._replay is None:
            return self._whole_step(*args)
        tensors = tree_leaves(batch)
        if self._replay.captured.fits(tensors):
            return self._replay.step(tensors)
        if not self._has_seen_another_shape:
            self._has_seen_another_shape = True
            note("Batches of another shape, such as an epoch's last, run without the CUDA graph.")
        return self._whole_step(*args)

    def teardown(self) -> None:
        self._replay = None  # the module is about to leave the device
        self._enabled = False
        super().teardown()

    def _whole_step(self, *args: Any) -> Any:
        """What Lightning does with one batch, as a plain function. Returns what `training_step` did."""
        optimizer = self.optimizers[0]
        output = None

        def closure() -> Tensor | None:
            nonlocal output
            output = SingleDeviceStrategy.training_step(self, *args)
            loss = output["loss"] if isinstance(output, Mapping) else output
            self._module.on_before_zero_grad(optimizer)
            if loss is not None:
                self.backward(loss, optimizer)
            return loss

        optimizer.zero_grad()
        super().optimizer_step(optimizer, closure)
        optimizer.zero_grad()
        return detached(output)

    def _capture(self, batch: Any, other_args: list[Any]) -> None:
        try:
            self._replay = Replay(
                step=lambda fixed_batch: self._whole_step(fixed_batch, *other_args),
                batch=batch,
                module=self._module,
                optimizer=ReplayedOptimizer(self.optimizers[0], self.root_device),
            )
        except NotReplayable as reason:
            self._give_up(str(reason))
        except Exception as error:  # a fault in the step itself comes back, with its traceback, without the graph
            first_line = str(error).partition("\n")[0]
            self._give_up(f"capturing it failed ({first_line})")

    def _give_up(self, reason: str) -> None:
        self._enabled = False
        self._replay = None
        say_uncaptured(reason)

    @property
    def _module(self) -> pl.LightningModule:
        assert self.lightning_module is not None
        return self.lightning_module
