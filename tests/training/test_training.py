"""The step and its switches, through real runs."""

import json

import numpy as np
import pytest
import torch
from product import assert_same_run, config, options, train, weights

from tailfocus.metrics.correction import Choice, TauChooser
from tailfocus.metrics.results import Correction

pytestmark = pytest.mark.usefixtures("blank_charts")


def test_the_same_seed_gives_the_same_run_and_another_does_not():
    one, again, other = (train(name, f"seed={seed}") for name, seed in (("a", 0), ("b", 0), ("c", 1)))
    assert_same_run(one, again)
    assert not weights(one)["network.head.weight"].equal(weights(other)["network.head.weight"])


@pytest.mark.parametrize(
    "overrides",
    [f"{group}={name}" for group in ("loss", "optimizer", "schedule") for name in options(group)]
    + [f"loss={name} mixing=both sampling=sqrt weighting=deferred augment=strong" for name in options("loss")],
)
def test_every_option_learns(overrides):
    run = train("run", *overrides.split(), "trainer.max_epochs=6", "model.widths=[32,32]", "data.batch_size=32")
    assert run.metrics()["score"] > 0.4


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    """Two classes that can't be told apart cleanly, 20 to 1, so that only the prior decides the doubtful images."""
    rng, arrays = np.random.default_rng(0), {}
    for split, counts in (("train", [1000, 50]), ("val", [200, 200]), ("test", [500, 500])):
        labels = np.repeat([0, 1], counts)
        grey = (118 + 20 * labels + 20 * rng.normal(size=len(labels))).clip(0, 255).astype(np.uint8)
        arrays |= {f"x_{split}": np.broadcast_to(grey[:, None, None], (len(grey), 8, 8)), f"y_{split}": labels}
    file = tmp_path_factory.mktemp("overlapping") / "data.npz"
    np.savez(file, **arrays)
    return "data=arrays", f"data.root={file}", "model.widths=[8]", "augment=none", "trainer.max_epochs=12", "loss=ce"


def last_epoch_scores(run):
    return run.history()[-1]["val/balanced_accuracy"]


def test_without_a_method_the_rare_class_is_lost_and_the_correction_finds_it(overlapping):
    metrics = train("run", *overlapping).metrics()
    assert metrics["test"]["per_class"]["recall"][1] < 0.1
    assert metrics["test_adjusted"]["balanced_accuracy"] > 0.66  # the best possible is 0.69
    assert metrics["test_adjusted"]["ece"] < metrics["test"]["ece"] / 3


@pytest.mark.parametrize(
    "method",
    [
        "loss=logit_adjusted",
        "loss=vs",
        "loss=focal loss.gamma=0 loss.alpha=null loss.tau=1",
        "loss=ldam weighting=deferred weighting.start=0.5",
        "weighting=inverse",
        "weighting=class_balanced",
        "weighting=deferred weighting.start=0.5",
        "sampling=balanced",
        # None of these may correct twice, which would lose the common class instead.
        "loss=logit_adjusted sampling=balanced",
        "loss=logit_adjusted weighting=inverse",
        "loss=logit_adjusted mixing=mixup",
        "weighting=inverse sampling=sqrt",
    ],
)
def test_each_method_balances_the_classes_by_itself(overlapping, method):
    assert last_epoch_scores(train("run", *overlapping, *method.split())) > 0.63


def test_deferred_weights_change_nothing_before_their_start():
    plain, deferred = (
        train(name, f"weighting={name}", "trainer.max_epochs=5").history() for name in ("none", "deferred")
    )
    assert [a["train/loss"] == b["train/loss"] for a, b in zip(plain, deferred, strict=True)] == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("overrides", "tau"),
    [
        ("loss=ce", 1),
        ("loss=focal", 0.58),
        ("loss=focal loss.tau=0.5", 0.08),
        ("loss=ce sampling=sqrt", 0.5),
        ("loss=ce sampling=balanced", 0),
        ("loss=ce sampling=balanced mixing=mixup", 0),
        ("loss=ce weighting=inverse", 0),
        ("loss=logit_adjusted", 0),
        ("loss=vs", 0),
    ],
)
def test_the_default_tau_is_what_training_leaves_uncorrected(overrides, tau):
    run = train("run", *overrides.split(), "data.val_fraction=0.03", "debug=one_batch", "trainer.max_epochs=1")
    assert (run.results().correction.tau, run.results().correction.source) == (tau, "default")


def test_last_checkpoint_advances_when_the_score_peaks_at_epoch_0(monkeypatch):
    scores = iter([0.9, 0.5, 0.4, 0.3, 0.9])
    monkeypatch.setattr(TauChooser, "choose", lambda *_: Choice(Correction(0.0, 1.0, "validation"), next(scores)))
    run = train("run", "trainer.max_epochs=4")
    last, best = (torch.load(file, weights_only=True) for file in (run.last_checkpoint, run.best_checkpoint))
    assert (last["epoch"], last["global_step"], best["epoch"], run.metrics()["selected_epoch"]) == (3, 32, 0, 0)


def test_the_corrected_validation_score_picks_the_epoch(digits_run):
    scores, metrics = [row["val/score"] for row in digits_run.history()], digits_run.metrics()
    assert scores[metrics["selected_epoch"]] == max(scores) == metrics["score"]
    assert metrics["score"] == pytest.approx(metrics["val_adjusted"]["balanced_accuracy"])


def test_the_test_split_chooses_nothing(overlapping):
    arrays = dict(np.load(overlapping[1].partition("=")[2]))
    np.savez("spoilt.npz", **arrays | {"y_test": 1 - arrays["y_test"], "x_test": 255 - arrays["x_test"]})
    one, other = train("a", *overlapping), train("b", *overlapping, "data.root=spoilt.npz")
    torch.testing.assert_close(weights(one, "best"), weights(other, "best"), rtol=0, atol=0)
    assert one.metrics()["correction"] == other.metrics()["correction"]


def test_without_validation_data_only_a_given_tau_corrects():
    plain, given = (
        train(f"run{tau}", "data.val_fraction=0", f"correction.tau={tau}").metrics() for tau in ("null", "0.5")
    )
    assert (plain["selected_epoch"], plain["score"], {"val", "test_adjusted"} & set(plain)) == (1, None, set())
    assert given["correction"] == {"tau": 0.5, "temperature": 1, "source": "given"}


def test_too_little_validation_data_takes_the_last_epoch_and_the_default(monkeypatch):
    metrics = train("run", "data.val_fraction=0.03", "loss=ce", "trainer.max_epochs=3").metrics()
    assert (metrics["selected_epoch"], metrics["correction"]["tau"]) == (2, 1)
    assert "too few" in metrics["selection"]


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        ("data.batch_size=4096", 2),
        ("trainer.max_steps=11", 11),
        ("trainer.check_val_every_n_epoch=5", 16),
        ("+trainer.accumulate_grad_batches=3", 6),
        ("+trainer.fast_dev_run=true logger=csv", 1),
        ("+trainer.val_check_interval=0.5 +trainer.enable_model_summary=true", 16),
        ("+trainer.limit_val_batches=0", 16),
        ("trainer.gradient_clip_val=0.1 trainer.precision=32 trainer.num_sanity_val_steps=2", 16),
        ("trainer.precision=bf16-mixed loss.reduction=sum optimizer.lr=0.001 +loss.weight=[1,1,1,1,1,2,2,2,2,2]", 16),
    ],
)
def test_lightnings_arguments_hold(overrides, steps):
    assert torch.load(train("run", *overrides.split()).last_checkpoint, weights_only=True)["global_step"] == steps


def test_a_users_callback_can_stop_on_the_score():
    stopper = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/score,mode:max,min_delta:1,patience:2}"
    assert len(train("run", f"+trainer.callbacks=[{stopper}]", "trainer.max_epochs=9").history()) == 3


def test_an_overfitted_batch_is_learned():
    assert train("run", "debug=overfit", "trainer.max_epochs=60").history()[-1]["train/loss"] < 0.01


def test_the_other_debug_presets():
    assert torch.load(train("one", "debug=one_batch", "trainer.max_epochs=1").last_checkpoint)["global_step"] == 1
    assert "training_step" in (train("profile", "debug=profile").folder / "fit-profile.txt").read_text()


# tests/commands/test_pretrained.py runs the other two.
@pytest.mark.parametrize("name", sorted(set(options("experiment")) - {"probe", "finetune"}))
def test_every_experiment_runs(name):
    run = train("run", f"experiment={name}", "trainer.max_epochs=1", "trainer.limit_train_batches=2")
    assert np.isfinite(json.loads(run.metrics_file.read_text())["test"]["nll"])


def test_the_published_overlays_hold_the_papers_settings():
    cb, vs10, vs100 = config("experiment=cb_focal"), config("experiment=vs"), config("experiment=vs", "data=cifar100")
    assert (cb["loss"]["alpha"], cb["loss"]["reduction"], cb["weighting"]["beta"]) == (None, "batchmean", 0.9999)
    assert (vs10["loss"]["gamma"], vs10["loss"]["tau"], vs100["loss"]["gamma"]) == (0.2, 1.2, 0.05)
    for name in ("ce", "focal", "cb_focal", "ldam_drw", "balanced_softmax", "vs"):
        each = config(f"experiment={name}")
        assert each["mixing"] is None
        recipe = each["trainer"]["max_epochs"], each["optimizer"]["lr"], each["optimizer"]["weight_decay"]
        assert (*recipe, each["data"]["val_fraction"], each["model"]["blocks"]) == (200, 0.1, 2e-4, 0, 5)


def test_an_option_on_the_command_line_inherits_nothing_from_an_overlay():
    assert config("experiment=best", "loss=ce")["loss"] == config("loss=ce")["loss"]
    assert config("experiment=ce", "augment=none")["augment"] == config("augment=none")["augment"]


def test_whole_number_rates_are_not_truncated():
    history = train("run", "optimizer.lr=1", "optimizer.matrix_lr_ratio=1", "loss.gamma=5").history()
    assert 0 < history[-1]["lr"] < history[0]["lr"] < 1
