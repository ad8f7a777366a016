"""A CUDA graph's stand-in on the CPU, so that everything around the capture is tested without a GPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# What makes a host wait for its device, or copies from the host.
FORBIDDEN = ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "unique", "lift_fresh", "aten.equal")


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph: one step's operations, on the very memory that they used, with Python's values frozen."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if any(word in str(function) for word in FORBIDDEN):
            raise RuntimeError(f"called a synchronizing operation: {function}")
        result = function(*args, **kwargs or {})
        if "profiler" not in str(function):
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        for function, args, kwargs, recorded in self.calls:
            with torch.autocast("cpu", enabled=False):
                result = function(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def capture(step):
    """In place of `CapturedStep._capture`."""
    step.step(*step.inputs)
    with RecordedGraph() as graph:
        step.step(*step.inputs)
    return graph
