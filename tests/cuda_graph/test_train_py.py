"""What train.py captures, against the plain run. Without a GPU, a stand-in takes the graph's place."""

from functools import partial

import pytest
import torch
from product import assert_same_run, attempt, options, stop_at, swap, train, weights, with_callbacks

from tailfocus.runs import Run

pytestmark = pytest.mark.usefixtures("blank_charts")

EVERYTHING = "mixing=both sampling=sqrt weighting=deferred augment=strong trainer.gradient_clip_val=1".split()  # noqa: SIM905
NARROW = "model.widths=[8,8]"
SCHEDULERS = "torch.optim.lr_scheduler"
RECIPES = {
    "default": [],
    **{name: [f"loss={name}", NARROW, *EVERYTHING] for name in options("loss")},
    **{name: [f"optimizer={name}", "model=resnet32", "model.blocks=1"] for name in options("optimizer")},
    "dihedral": [NARROW, "augment=dihedral", "data.flip=true"],
    "best": ["experiment=best", NARROW, "data.batch_size=64", "data.val_fraction=0.1"],
    "stock loss": [*swap("loss", "torch.nn.CrossEntropyLoss"), "weighting=deferred"],
    "stock loss on rows": swap("loss", "torch.nn.BCEWithLogitsLoss"),
    "stock optimiser": swap("optimizer", "torch.optim.AdamW", fused="true"),
    "stock scheduler": swap("schedule", f"{SCHEDULERS}.StepLR", step_size=3, interval="step"),
    "stock classifier": swap("model", "own_parts.Whole"),
    "averaged": [NARROW, "callbacks=ema"],
}
every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


@every_recipe
def test_a_replayed_step_gives_the_plain_run(recipe, use_stand_in):
    plain = train("plain", *recipe)
    graph = use_stand_in()
    outcome = attempt("replayed", *recipe)
    assert graph.replays == 15, outcome.err
    assert_same_run(plain, Run("replayed"))
    assert torch.load(Run("replayed").last_checkpoint)["global_step"] == 16


@pytest.mark.parametrize("optimizer", options("optimizer"))
def test_a_replayed_step_picks_up_restored_state(optimizer, use_stand_in):
    overrides = NARROW, f"optimizer={optimizer}"
    plain = train("plain", *overrides)
    graph = use_stand_in()
    stop_at(8, "replayed", *overrides)
    assert_same_run(plain, train("replayed", *overrides))
    assert graph.replays == 15


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (swap("augment", "torchvision.transforms.v2.RandomHorizontalFlip"), "RandomHorizontalFlip may draw"),
        (swap("augment", "own_parts.Dimmed"), "Dimmed may draw"),
        (swap("optimizer", "torch.optim.NAdam"), "NAdam may read its rate"),
        (swap("optimizer", "torch.optim.Rprop"), "Rprop may read its rate"),
        (["optimizer=sgd", *swap("schedule", f"{SCHEDULERS}.OneCycleLR", max_lr=0.1)], "other than its rate"),
        (["+trainer.accumulate_grad_batches=2"], "accumulated"),
        ([with_callbacks("own_parts.WatchesGradients")], "skip WatchesGradients.on_before_optimizer_step"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_known_to_be_safe_runs_uncaptured_and_says_why_once(overrides, reason, use_stand_in):
    plain = train("plain", NARROW, *overrides)
    use_stand_in()
    (line,) = attempt("run", NARROW, *overrides, "trainer.enable_progress_bar=false").err.splitlines()
    assert "without a CUDA graph" in line
    assert reason in line
    assert_same_run(plain, Run("run"))


def test_a_failed_capture_says_so_once_and_changes_nothing(use_stand_in):
    def fail(self):
        self.step(*self.inputs)
        raise RuntimeError("called a synchronizing CUDA operation")

    plain = train("plain")
    use_stand_in(fail)
    assert attempt("fallen").err.count("without a CUDA graph") == 1
    assert_same_run(plain, train("fallen"))


def test_capture_can_be_turned_off_or_asked_for(use_stand_in):
    graph = use_stand_in()
    assert "graph" not in attempt("off", "capture=false").err
    assert graph.replays == 0
    train("asked", *swap("augment", "own_parts.Scaled", factor=0.9), "trainer.strategy=cuda_graph")
    assert graph.replays == 15


GPU = ["trainer.accelerator=gpu", "trainer.precision=32", "trainer.benchmark=false", "++optimizer.lr=0.005"]
assert_close = partial(torch.testing.assert_close, rtol=1e-2, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [*RECIPES.values(), ["compile=true"]], ids=[*RECIPES, "compiled"])
def test_the_cuda_graph_gives_the_plain_run(recipe):
    outcome = attempt("graph", *recipe, *GPU)
    assert (outcome.status, "without a CUDA graph" in outcome.err) == (0, False), outcome.err
    graph, plain = Run("graph"), train("plain", *recipe, *GPU, "capture=false")
    start = weights(train("start", *recipe, *GPU, "capture=false", "compile=false", "++optimizer.lr=1e-20"))
    for (name, ours), theirs in zip(weights(graph).items(), weights(plain).values(), strict=True):
        if name.startswith("network.") and name.endswith("weight"):  # against how far training moved it
            assert (ours - theirs).norm() < 0.1 * (theirs - start[name]).norm(), name
    assert_close(*([row["train/loss"] for row in run.history()] for run in (graph, plain)))


@pytest.mark.gpu
def test_the_cuda_graph_picks_up_restored_state():
    exact = [*GPU, "+trainer.deterministic=true"]
    whole = train("whole", *exact)
    assert_same_run(whole, train("again", *exact))  # or the comparison below would mean nothing
    stop_at(8, "resumed", *exact)
    resumed = train("resumed", *exact)
    assert_same_run(whole, resumed)
    states = [torch.load(run.last_checkpoint)["optimizer_states"][0]["state"] for run in (resumed, whole)]
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "notices"), [("auto", 0), ("16-mixed", 1)])
def test_mixed_precision_learns_on_a_gpu(precision, notices):
    overrides = "trainer.accelerator=gpu", f"trainer.precision={precision}", "trainer.max_epochs=10"
    assert attempt("run", *overrides).err.count("without a CUDA graph") == notices
    assert train("run", *overrides).metrics()["score"] > 0.85
