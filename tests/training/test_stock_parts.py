"""torch's, torchvision's and Lightning's own parts, named by `_target_`."""

import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from own_parts import Spy, WatchesGradients
from product import assert_same_run, attempt, stop_at, swap, tailfocus, train, weights, with_callbacks

from tailfocus import Predictor
from tailfocus.runs import Run

pytestmark = pytest.mark.usefixtures("blank_charts")

SMALL = ["model.widths=[16]", "trainer.precision=32"]
SPY = with_callbacks("own_parts.Spy")
STOP_AT_ONCE = with_callbacks(
    "pytorch_lightning.callbacks.EarlyStopping,monitor:train/loss,stopping_threshold:9,check_on_train_epoch_end:true"
)
SCHEDULERS = "torch.optim.lr_scheduler"


@pytest.mark.parametrize("more", ["seed=0", "mixing=mixup", "weighting=deferred", "+loss.weight=[1,1,1,1,1,2,2,2,2,2]"])
def test_torchs_cross_entropy_trains_as_ours(more):
    shared = [*SMALL, "loss=ce", "optimizer=sgd", more]
    ours, stock = train("ours", *shared), train("stock", *shared, "loss._target_=torch.nn.CrossEntropyLoss")
    torch.testing.assert_close(weights(ours), {name: weights(stock)[name] for name in weights(ours)}, atol=1e-3, rtol=0)
    assert Predictor("stock").evaluate()["test"] == stock.metrics()["test"]


@pytest.mark.parametrize(
    "overrides",
    [
        swap("loss", "torch.nn.BCEWithLogitsLoss"),
        [*swap("loss", "torch.nn.MultiMarginLoss"), "weighting=inverse"],
        swap("optimizer", "torch.optim.AdamW", lr=0.01),
        [
            *swap("optimizer", "torch.optim.AdamW", lr=0.01, fused="true", _partial_="true"),
            "trainer.gradient_clip_val=1",
        ],
        swap("optimizer", "torch.optim.RMSprop", lr=0.003),
        swap("augment", "torchvision.transforms.v2.RandomCrop", size=8, padding=1),
        swap(
            "augment",
            "torchvision.transforms.v2.Compose",
            transforms="[{_target_:torchvision.transforms.v2.ColorJitter,brightness:0.2}]",
        ),
        swap("model", "own_parts.Whole"),
        swap("model", "own_parts.PassesOn"),
    ],
    ids=lambda overrides: overrides[1].split(":")[1].split(",")[0],
)
def test_it_learns(overrides):
    assert train("run", *overrides, "trainer.max_epochs=6").results().score > 0.6


def test_a_loss_with_parameters_of_its_own_has_them_trained():
    assert weights(train("run", *swap("loss", "own_parts.LearnedTemperature")))["criterion.scale"] != 1


def test_a_torchvision_classifier_trains_evaluates_and_predicts():
    run = train("run", *swap("model", "torchvision.models.shufflenet_v2_x0_5"), "optimizer=adamw")
    assert weights(run)["network.backbone.fc.weight"].shape == (10, 1024)
    assert run.history()[1]["train/loss"] < run.history()[0]["train/loss"] < 1  # as a sigmoid head that starts low
    assert Predictor(run).evaluate()["test"] == run.metrics()["test"]
    assert "a head of its own" in tailfocus("rebalance", "run", "--out", "new").err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*swap("loss", "torch.nn.BCEWithLogitsLoss"), "weighting=inverse"], "takes class weights"),
        ([*swap("loss", "own_parts.LearnedTemperature"), "weighting=inverse"], "takes class weights"),
        (swap("loss", "torch.nn.NLLLoss"), "CrossEntropyLoss"),
        ([*swap("loss", "torch.nn.MultiMarginLoss"), "mixing=mixup"], "mixing=none"),
        (swap("loss", "torch.nn.CrossEntropyLoss", weight="[1,2]"), "10 numbers"),
        (swap("optimizer", "torch.optim.AdamW", lr=-1), "optimizer: Invalid learning rate"),
        (swap("schedule", f"{SCHEDULERS}.StepLR"), "step_size"),
        (["+schedule.interval=epoch"], "must be step"),
        (swap("schedule", f"{SCHEDULERS}.OneCycleLR", max_lr=1, epochs=3), "remove its epochs"),
        (swap("optimizer", "torch.optim.LBFGS"), "LBFGS"),
        (["optimizer._target_=torch.optim.Adam"], "'~optimizer' +optimizer._target_="),
        (swap("augment", "torchvision.transforms.v2.Normalize", mean=[0.1], std=[0.7]), "normalise in the network"),
        (["callbacks=early_stopping", "callbacks.early_stopping.monitor=val/nll"], "set mode=min"),
        ([with_callbacks("pytorch_lightning.callbacks.ModelCheckpoint,monitor:val/score")], "set mode=max"),
        ([with_callbacks("pytorch_lightning.callbacks.BatchSizeFinder")], "with a sweep"),
        ([*swap("schedule", f"{SCHEDULERS}.ReduceLROnPlateau"), "data.val_fraction=0"], "no validation data"),
        (swap("model", "own_parts.IgnoresNumClasses"), "gives [1000]"),
        (swap("model", "torchvision.models.shufflenet_v2_x0_5", num_classes=5), "gives [5]"),
        (swap("model", "torchvision.models.squeezenet1_1"), "data.size"),
        ([*swap("model", "own_parts.Whole"), "loss=ldam"], "cosine head"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_combination_with_no_meaning_is_refused(overrides, message):
    outcome = attempt("run", *overrides)
    (line,) = outcome.err.splitlines()
    assert (outcome.status, message in line) == (1, True), line
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (swap("augment", "own_parts.Scaled", factor=255), "floats from 0 to 1"),
        (swap("augment", "torchvision.transforms.ToTensor"), "one float image"),
        (["callbacks=early_stopping", "callbacks.early_stopping.monitor=val/loss"], "val/nll"),
        ([with_callbacks("own_parts.KeepsAnArray")], "state_dict of KeepsAnArray"),
    ],
    ids=["0 to 255", "no tensors", "val/loss", "unloadable"],
)
def test_what_only_training_shows_is_refused_in_the_first_epoch(overrides, message):
    (line,) = attempt("run", *overrides).err.splitlines()
    assert message in line


@pytest.mark.parametrize("override", ["schedule=none", "~schedule"])
def test_without_a_schedule_the_rate_is_constant(override):
    train("run", override, SPY)
    assert Spy.rates == [0.2] * 16


def test_the_hint_after_a_stop_is_a_command_that_works():
    overrides = ["logger=csv", with_callbacks("pytorch_lightning.callbacks.LearningRateMonitor", "own_parts.Spy")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Spy, "on_validation_end", lambda *_: signal.raise_signal(signal.SIGTERM))
        hint = attempt("run", *overrides).err.splitlines()[-1]
    assert hint.endswith("run --trust own_parts.Spy")
    assert tailfocus(*shlex.split(hint.partition(": tailfocus ")[2])).status == 0


def test_a_stock_scheduler_steps_each_epoch_or_each_step():
    halving = swap("schedule", f"{SCHEDULERS}.StepLR", step_size=1, gamma=0.5)
    assert [row["lr"] for row in train("epochs", *halving, SPY).history()] == pytest.approx([0.2, 0.1])
    assert Spy.rates == [0.2] * 8 + [0.1] * 8
    train("steps", *halving, "+schedule.interval=step", SPY)
    assert Spy.rates == pytest.approx(0.2 * 0.5 ** np.arange(16))


def test_one_cycle_is_told_the_length_of_training():
    train("run", "optimizer=sgd", *swap("schedule", f"{SCHEDULERS}.OneCycleLR", max_lr=0.1, pct_start=0.25), SPY)
    assert [Spy.rates[step] for step in (0, 3, 15)] == pytest.approx([0.1 / 25, 0.1, 0.1 / 25e4])


NEVER_BETTER = swap(
    "schedule", f"{SCHEDULERS}.ReduceLROnPlateau", patience=0, factor=0.5, threshold=9, threshold_mode="abs"
)


def test_a_plateau_lowers_the_rate():
    rates = [row["lr"] for row in train("run", *NEVER_BETTER, "trainer.max_epochs=4").history()]
    assert rates == pytest.approx([0.2, 0.2, 0.1, 0.05])


@pytest.mark.parametrize(
    "overrides",
    [
        NEVER_BETTER,
        swap("schedule", f"{SCHEDULERS}.MultiStepLR", milestones="[1,3]"),
        [*swap("schedule", f"{SCHEDULERS}.OneCycleLR", max_lr=0.01), *swap("optimizer", "torch.optim.NAdam")],
        [
            *swap("augment", "torchvision.transforms.v2.RandomAffine", degrees=10),
            *swap("loss", "torch.nn.CrossEntropyLoss"),
            "weighting=deferred",
        ],
        ["+trainer.accumulate_grad_batches=3"],
    ],
    ids=["plateau", "steps", "one cycle", "transform", "accumulation"],
)
def test_resuming_is_exact_with_stock_parts(overrides):
    overrides = [*SMALL, *overrides, "trainer.max_epochs=5"]
    stop_at(7 if "accumulate" in str(overrides) else 19, "stopped", *overrides)
    assert tailfocus("resume", "stopped").status == 0
    assert_same_run(Run("stopped"), train("whole", *overrides))


@pytest.mark.parametrize("more", ["seed=0", "trainer.check_val_every_n_epoch=3"])
def test_under_weight_averaging_what_was_scored_is_what_is_saved(more):
    run = train("run", "callbacks=ema", SPY, "trainer.max_epochs=5", more)
    selected = run.results().selected_epoch
    torch.testing.assert_close(weights(run, "best"), Spy.scored[selected], rtol=0, atol=0)
    assert run.results().score == run.history()[selected]["val/score"]
    assert Predictor(run).evaluate()["test"] == run.metrics()["test"]


def test_without_validation_data_the_average_is_kept():
    run = train("run", "callbacks=ema", "data.val_fraction=0")
    last = torch.load(run.last_checkpoint, weights_only=True)
    torch.testing.assert_close(weights(run, "best"), last["state_dict"], rtol=0, atol=0)
    assert not last["state_dict"]["network.head.weight"].equal(last["current_model_state"]["network.head.weight"])


@pytest.mark.parametrize(
    ("overrides", "validated"),
    [
        (["trainer.max_epochs=3", "trainer.check_val_every_n_epoch=2"], [1, 2]),
        (["trainer.max_steps=15", "trainer.max_epochs=9"], [0, 1]),
        (["trainer.max_epochs=9", "trainer.check_val_every_n_epoch=9", STOP_AT_ONCE], [0]),
    ],
)
def test_the_last_weights_always_compete(overrides, validated):
    run = train("run", *overrides)
    assert [row["epoch"] for row in run.history() if row["val/score"] is not None] == validated
    assert run.results().selected_epoch == validated[-1]
    torch.testing.assert_close(weights(run, "best"), weights(run), rtol=0, atol=0)


def test_limited_validation_is_a_sample_of_all_classes():
    run = train("run", "data.size=64", "+trainer.limit_val_batches=2", "debug=one_batch", "trainer.max_epochs=1", SPY)
    assert np.bincount(Spy.labels).tolist() == [4, 4, 3, 3, 3, 3, 3, 3, 3, 3]
    assert "too few" in run.results().selection


def test_clipping_by_value_is_by_value():
    still = ["optimizer=sgd", "optimizer.momentum=0", "optimizer.weight_decay=0", "trainer.max_steps=1"]
    start = weights(train("start", *still, "optimizer.lr=1e-30"))
    clip = ["trainer.gradient_clip_val=1e-4", "+trainer.gradient_clip_algorithm=value"]
    end = weights(train("run", *still, *clip, "optimizer.lr=1", with_callbacks("own_parts.WatchesGradients")))
    moved = (end["network.head.weight"] - start["network.head.weight"]).abs()
    assert WatchesGradients.largest[0] > 0.01
    assert moved.median() == pytest.approx(1e-4, rel=0.01) == moved.max()


@pytest.mark.parametrize("monitor", ["val/score", "val/nll", "val/recall/9"])
def test_early_stopping_follows_any_score(monitor):
    keys = [f"monitor={monitor}", "patience=2", f"mode={'min' if monitor == 'val/nll' else 'max'}"]
    overrides = [f"callbacks.early_stopping.{each}" for each in keys] + ["+callbacks.early_stopping.min_delta=99"]
    assert len(train("run", "callbacks=[early_stopping,ema]", *overrides, "trainer.max_epochs=9").history()) == 3


def test_a_model_checkpoint_writes_into_the_run_folder_and_leaves_ours_alone(tmp_path):
    run = train("run", with_callbacks("pytorch_lightning.callbacks.ModelCheckpoint,save_last:true"))
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert {path.name for path in run.folder.glob("checkpoints/model_checkpoint/*")} == {
        "last.ckpt",
        "epoch=1-step=16.ckpt",
    }
    assert_same_run(run, train("plain"))


def test_a_callback_that_needs_a_logger_has_it():
    train(
        "run",
        "logger=csv",
        "+trainer.log_every_n_steps=1",
        with_callbacks("pytorch_lightning.callbacks.LearningRateMonitor"),
    )
    assert "lr-Muon" in Path("run/csv/version_0/metrics.csv").read_text()
