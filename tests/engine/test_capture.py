"""The captured step against the plain one. Without a GPU, a stand-in graph covers everything around the capture."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from product import assert_same_run, attempt, options, train, weights
from torch.utils._python_dispatch import TorchDispatchMode

from tailfocus.engine import module
from tailfocus.cuda_graph.captured_step import CapturedStep
from tailfocus.runs.checkpoints import Checkpoints
from tailfocus.errors import Stopped

EVERYTHING = "mixing=both sampling=sqrt weighting=deferred augment=strong trainer.gradient_clip_val=1"
RECIPES = [
    "loss=focal",
    *(f"loss={name} {EVERYTHING}" for name in options("loss")),
    *(f"optimizer={name} model=resnet32 model.blocks=1" for name in options("optimizer")),
]
# What makes a host wait for its device, or copies from the host.
FORBIDDEN = ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "unique", "lift_fresh", "aten.equal")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, result))
        return result


def recorded_graph(self):
    """Like a CUDA graph: the operations of one step, on the very tensors that it used, with Python's values frozen."""
    self.step(*self.inputs)
    with Recorder() as recorder:
        self.step(*self.inputs)
    calls = [call for call in recorder.calls if "profiler" not in str(call[0])]
    assert [call[0] for call in calls if any(word in str(call[0]) for word in FORBIDDEN)] == []

    @torch.no_grad()
    def replay():
        fresh, leaves = {}, torch.utils._pytree.tree_leaves
        for function, args, kwargs, result in calls:
            args, kwargs = torch.utils._pytree.tree_map(lambda leaf, new=fresh: new.get(id(leaf), leaf), (args, kwargs))
            with torch.autocast("cpu", enabled=False):
                outputs = function(*args, **kwargs)
            fresh |= {
                id(old): new for old, new in zip(leaves(result), leaves(outputs), strict=True) if torch.is_tensor(old)
            }

    return SimpleNamespace(replay=replay)


@pytest.fixture
def use_stand_in(monkeypatch):
    def use(capture=recorded_graph):
        monkeypatch.setattr(module, "why_not_captured", lambda trainer: None)
        monkeypatch.setattr(CapturedStep, "_capture", capture)

    return use


def stop_after_epoch_0(monkeypatch, folder, *overrides):
    def stop(self, trainer, _):
        if trainer.current_epoch == 1:
            raise Stopped(143)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_train_epoch_start", stop)
        assert attempt(folder, *overrides).status == 143


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_replayed_step_gives_the_plain_run(recipe, use_stand_in):
    plain = train("plain", *recipe.split())
    use_stand_in()
    replayed = train("replayed", *recipe.split())
    assert_same_run(plain, replayed)
    assert torch.load(replayed.last_checkpoint)["global_step"] == 16


@pytest.mark.parametrize("optimizer", options("optimizer"))
def test_a_replayed_step_picks_up_restored_state(optimizer, use_stand_in, monkeypatch):
    plain = train("plain", f"optimizer={optimizer}")
    use_stand_in()
    stop_after_epoch_0(monkeypatch, "replayed", f"optimizer={optimizer}")
    assert_same_run(plain, train("replayed", f"optimizer={optimizer}"))


def test_a_failed_capture_says_so_once_and_changes_nothing(use_stand_in):
    def fail(self):
        self.step(*self.inputs)
        raise RuntimeError("called a synchronizing CUDA operation")

    plain = train("plain")
    use_stand_in(fail)
    assert attempt("fallen").err.count("without a CUDA graph") == 1
    assert_same_run(plain, train("fallen"))


GPU = ["trainer.accelerator=gpu", "trainer.precision=32", "trainer.benchmark=false", "optimizer.lr=0.005"]
assert_close = partial(torch.testing.assert_close, rtol=1e-2, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [*RECIPES, "compile=true"])
def test_the_cuda_graph_gives_the_plain_run(recipe):
    outcome = attempt("graph", *GPU, *recipe.split())
    assert (outcome.status, "without a CUDA graph" in outcome.err) == (0, False), outcome.err
    graph, plain = train("graph", *GPU, *recipe.split()), train("plain", *GPU, *recipe.split(), "capture=false")
    start = weights(train("start", *GPU, *recipe.split(), "capture=false", "compile=false", "optimizer.lr=1e-20"))
    for (name, ours), theirs in zip(weights(graph).items(), weights(plain).values(), strict=True):
        if name.endswith("weight"):  # against how far training moved it
            assert (ours - theirs).norm() < 0.1 * (theirs - start[name]).norm(), name
    assert_close(*([row["train/loss"] for row in run.history()] for run in (graph, plain)))


@pytest.mark.gpu
def test_the_cuda_graph_picks_up_restored_state(monkeypatch):
    stop_after_epoch_0(monkeypatch, "resumed", *GPU)
    assert_close(*(torch.load(train(name, *GPU).last_checkpoint)["optimizer_states"] for name in ("resumed", "whole")))


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "notices"), [("auto", 0), ("16-mixed", 1)])
def test_mixed_precision_learns_on_a_gpu(precision, notices):
    overrides = "trainer.accelerator=gpu", f"trainer.precision={precision}", "trainer.max_epochs=10"
    assert attempt("run", *overrides).err.count("without a CUDA graph") == notices
    assert train("run", *overrides).metrics()["score"] > 0.85
