"""Logging under replay. `self.log` and torchmetrics keep their books in Python, which a graph doesn't run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from torch import Tensor
from torch.utils._pytree import tree_map
from torchmetrics import Metric, MetricCollection


@dataclass(eq=False)
class Call:
    """A call that was put off. The step gets it in place of the result, and may pass it on to `self.log`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    hook: str | None  # that it was made in, which decides how Lightning reduces a logged value
    result: Any = None


class DeferredCalls:
    """Notes a step's calls to `log` and to its metrics while it is captured, and makes them after each replay.

    Their arguments are the graph's own tensors, which every replay fills anew.
    """

    def __init__(self, module: pl.LightningModule) -> None:
        self.module = module
        self.calls: list[Call] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Note the calls of one step, in place of those of the step before."""
        methods: list[tuple[object, str]] = [(self.module, "log"), (self.module, "log_dict")]
        for part in self.module.modules():
            if isinstance(part, Metric | MetricCollection):
                methods += [(part, name) for name in ("update", "forward", "compute", "reset")]
        self.calls = []
        with ExitStack() as diversions:
            for owner, name in methods:
                diversions.enter_context(self._diverted(owner, name))
            yield

    def make(self) -> None:
        """Make the calls, with the values of the last replay."""
        for call in self.calls:
            args, kwargs = current_values((call.args, call.kwargs))
            self.module._current_fx_name = call.hook
            call.result = call.function(*args, **kwargs)

    @contextmanager
    def _diverted(self, owner: object, name: str) -> Iterator[None]:
        method = getattr(owner, name)
        is_set_on_the_instance = name in vars(owner)

        def put_off(*args: Any, **kwargs: Any) -> Call:
            call = Call(method, detached(args), detached(kwargs), self.module._current_fx_name)
            self.calls.append(call)
            return call

        setattr(owner, name, put_off)
        try:
            yield
        finally:
            delattr(owner, name)
            if is_set_on_the_instance:
                setattr(owner, name, method)


def detached(values: Any) -> Any:
    """`values`, nested in any way, with every tensor cut off from autograd."""
    return tree_map(lambda value: value.detach() if isinstance(value, Tensor) else value, values)


def current_values(values: Any) -> Any:
    """`values`, nested in any way, as of the last replay. Tensors are copied, since the next one overwrites them."""

    def current(value: Any) -> Any:
        if isinstance(value, Call):
            return value.result
        if isinstance(value, Tensor):
            return value.clone()
        return value

    return tree_map(current, values)
