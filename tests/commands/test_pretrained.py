"""`experiment=probe`, `experiment=finetune` and `model=timm`, through the command line."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from product import (
    QUICK,
    TRAIN,
    assert_same_run,
    attempt,
    options,
    process,
    stop_at,
    swap,
    tailfocus,
    train,
    weights,
    write_images,
)
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tailfocus import Predictor, probing
from tailfocus.config.composing import composed, resolved
from tailfocus.config.data import load_data
from tailfocus.inference import network_features
from tailfocus.models.timm_backbone import TimmBackbone
from tailfocus.runs import Run

pytestmark = pytest.mark.usefixtures("tiny_backbones")

TINY = ["model.name=test_vit", "data.size=32", "trainer.precision=32"]
PROBE = ["experiment=probe", *TINY, "trainer.max_epochs=0"]
FINETUNE = ["experiment=finetune", *TINY, "data.folds=2", "trainer.max_epochs=1"]


def folder(root):
    return "data=folder", f"data.root={root}"


@pytest.fixture(scope="module")
def probe(tmp_path_factory, photos, tiny_backbones):
    return train(tmp_path_factory.mktemp("probe") / "run", *PROBE, *folder(photos), "logger=csv")


def test_a_probe_is_an_ordinary_run(probe, photos):
    metrics = probe.metrics()
    assert (metrics["folds"], metrics["val"]["per_class"]["support"]) == (5, [40, 20, 8])
    assert tailfocus("evaluate", probe.folder).status == 0
    predictor = Predictor(probe)
    assert predictor.evaluation().test_adjusted.confusion == metrics["test_adjusted"]["confusion"]
    assert predictor.export("model.pt2") < 1e-4
    assert "test/balanced_accuracy" in next(probe.folder.rglob("metrics.csv")).read_text()

    assert tailfocus("predict", probe.folder, photos / "test", "--out", "new.csv").status == 0
    predicted = {row["path"]: row for row in csv.DictReader(Path("new.csv").read_text().splitlines())}
    stored = [row for row in csv.DictReader(probe.predictions_table.read_text().splitlines()) if row["split"] == "test"]
    assert len(stored) == 18
    for row in stored:
        assert predicted[row["path"]]["label"] == row["prediction"]
        assert float(predicted[row["path"]]["confidence"]) == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_a_further_loss_encodes_no_image(probe, photos, monkeypatch):
    batches, forward = [], TimmBackbone.forward
    monkeypatch.setattr(TimmBackbone, "forward", lambda self, x: batches.append(len(x)) or forward(self, x))
    train("run", *PROBE, *folder(photos), "loss=ce")
    assert batches == [1]  # the sample that names the backbone


def test_a_probe_is_as_good_as_scikit_learn_on_its_features():
    run = train("run", *PROBE, "loss=ce", "model.patches=false")
    predictor = Predictor(run)
    pool = predictor.own_data().sets["train"]
    features = network_features(predictor.network, pool, torch.device("cpu")).numpy()
    theirs = np.empty_like(pool.labels)
    for fold in range(5):
        held_out = pool.folds == fold
        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", C=0.01))
        theirs[held_out] = model.fit(features[~held_out], pool.labels[~held_out]).predict(features[held_out])
    assert run.results().score >= balanced_accuracy_score(pool.labels, theirs) > 0.4


def test_a_folds_labels_have_no_say_in_its_predictions(photos):
    config = resolved(composed([*PROBE, *folder(photos), "loss=logit_adjusted", "weighting=class_balanced"]))
    config |= {"optimizer": None}
    splits = load_data(config["data"]).splits
    before = probing.train(config, splits).outputs

    pool = splits.sets["train"]
    pool.labels[pool.folds == 0] = 2 - pool.labels[pool.folds == 0]
    after = probing.train(config, splits).outputs
    assert after["val"].logits[pool.folds == 0].equal(before["val"].logits[pool.folds == 0])
    assert not after["val"].logits[pool.folds == 1].equal(before["val"].logits[pool.folds == 1])


@pytest.mark.slow
def test_a_sweep_over_all_losses_ends_in_intervals(photos):
    losses = options("loss")
    quick = [each for each in QUICK if "data=" not in each and "epochs" not in each]
    data = [*folder(photos / "train"), "data.folds=2", "head.decay=0.1"]
    outcome = tailfocus("train", "-m", *quick, *PROBE, *data, f"loss={','.join(losses)}", "hydra.sweep.dir=sweep")
    assert outcome.status == 0, outcome.err
    rows = list(csv.DictReader(Path("sweep/compare.csv").read_text().splitlines()))
    assert len(rows) == len(losses)
    assert all(Run(each.parent).history()[0]["head/decay"] == 0.1 for each in Path("sweep").glob("*/metrics.json"))


def test_class_weights_reach_the_head(probe, photos):
    weighted = train("run", *PROBE, *folder(photos), "weighting=inverse", "head.decay=100", "data.folds=null")
    plain = train("plain", *PROBE, *folder(photos), "head.decay=100", "data.folds=null")
    assert weighted.results().correction.tau == 0
    rare_over_common = [np.load(run.predictions_file)["logits"].mean(0) @ [-1, 0, 1] for run in (weighted, plain)]
    assert abs(rare_over_common[0]) < 0.1 < -rare_over_common[1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["augment=crop_flip"], "augment can't apply"),
        (["mixing=mixup"], "mixing can't apply"),
        (["sampling=sqrt"], "sampling can't apply"),
        (["weighting=deferred"], "weighting.start can't apply"),
        (["optimizer=sgd", "schedule=cosine"], "optimizer, schedule can't apply"),
        (["callbacks=ema"], "callbacks can't apply"),
        (["trainer.devices=2", "+trainer.max_time=00:00:01:00"], "trainer.devices, trainer.max_time can't apply"),
        (["loss.detach_weight=true"], "no lowest loss"),
        (swap("loss", "own_parts.LearnedTemperature"), "parameters of its own"),
        (["model.pretrained=false"], "random weights"),
        (["model.freeze=false"], "model.freeze=false can't apply"),
        (["trainer.max_epochs=3"], "use experiment=finetune"),
        (["data.val_fraction=0.3"], "drop data.val_fraction"),
        (["head.decay=0"], "above 0"),
        (["head.fit=false", "head.decay=1"], "does nothing"),
        (["data.batch_size=0"], "data.batch_size must be"),
        (["model.name=efficientformer_l1", "model.pretrained=false", "model.freeze=false"], "must be pretrained"),
    ],
)
def test_what_a_probe_cant_obey_is_refused(overrides, message):
    outcome = attempt("run", *PROBE, *overrides)
    assert (outcome.status, message in outcome.err.splitlines()[-1]) == (1, True), outcome.err
    assert not Path("run").exists()


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_fine_tuning_changes_only_the_light_part(name, photos, tiny_backbones):
    run = train("run", *FINETUNE, *folder(photos), f"model.name={name}")
    published = load_file(tiny_backbones / f"{name}.safetensors")
    tuned = {key.removeprefix("network.backbone.model."): value for key, value in weights(run, "best").items()}
    comparable = [key for key in tuned if key in published and key != "pos_embed" and not key.startswith("head")]
    changed = [key for key in comparable if not tuned[key].equal(published[key])]
    assert not any(key.startswith(("patch_embed", "conv1", "bn1", "blocks.0.")) for key in changed)
    assert {tuned[key].ndim for key in changed} == ({1} if name == "test_vit" else {1, 4})
    assert not any("running" in key for key in changed)


def test_training_begins_at_the_probes_answer_in_every_fold(photos):
    still = ["optimizer.lr=1e-12", "optimizer.head_lr=1e-12", "sampling=instance"]
    tuned = train("tuned", *FINETUNE, *folder(photos), *still)
    probed = train("probed", *PROBE, *folder(photos), "data.folds=2")
    for key in ("val_logits", "logits"):
        np.testing.assert_allclose(
            np.load(tuned.predictions_file)[key], np.load(probed.predictions_file)[key], atol=1e-3
        )


def test_under_balanced_sampling_training_begins_with_the_prior_taken_out_of_the_head(photos):
    same = [*folder(photos), "data.folds=null", "loss=ce"]
    tuned = train("tuned", *FINETUNE, *same, "optimizer.lr=1e-12", "optimizer.head_lr=1e-12", "sampling=balanced")
    probed = train("probed", *PROBE, *same)
    log_counts = np.log(probed.results().train_counts)
    expected = np.load(probed.predictions_file)["logits"] - (log_counts - log_counts.mean())
    np.testing.assert_allclose(np.load(tuned.predictions_file)["logits"], expected, atol=1e-3)


@pytest.mark.slow
def test_a_frozen_backbone_converges_however_short_its_training():
    frozen = train("frozen", "model=timm", *TINY, "model.freeze=true", "trainer.max_epochs=1")
    probed = train("probed", *PROBE, "data.folds=null", "data.test_fraction=0.2")
    assert frozen.results().test.balanced_accuracy > probed.results().test.balanced_accuracy - 0.03 > 0.4


@pytest.mark.slow
def test_fine_tuning_resumes_exactly(photos):
    overrides = ["model=timm", *TINY, "model.name=test_resnet", *folder(photos)]
    stop_at(5, "stopped", *overrides)
    assert tailfocus("resume", "stopped").status == 0
    assert_same_run(Run("stopped"), train("whole", *overrides))


def test_a_damaged_file_of_weights_is_named(tiny_backbones):
    file = Path(shutil.copy(tiny_backbones / "test_resnet.safetensors", tiny_backbones / "test_vit2.safetensors"))
    for _ in range(2):
        assert f"{file} doesn't hold the weights" in attempt("run", *PROBE, "model.name=test_vit2").err
        file.write_text("<html>")


@pytest.mark.slow
def test_with_no_network_the_error_names_the_file_and_its_place(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "TAILFOCUS_CACHE": str(tmp_path)}
    outcome = process(*TRAIN, "experiment=probe", "data=digits", "logger=none", env=offline)
    name = "vit_small_patch14_reg4_dinov2.lvd142m"
    assert f"https://huggingface.co/timm/{name}/resolve/main/model.safetensors" in outcome.err
    assert outcome.err.rstrip().endswith(str(tmp_path / "weights" / f"{name}.safetensors"))


@pytest.mark.slow
@pytest.mark.hub
def test_the_real_probe_reads_digits_and_exports():
    run = train("run", "experiment=probe", "trainer.max_epochs=0", "data.size=56")
    assert run.results().score > 0.8  # chance is 0.1
    assert Predictor(run).export("model.onnx") < 1e-3


def test_a_stray_image_in_a_class_of_its_own_leaves_the_confidences_alone(probe, photos):
    shutil.copytree(photos, "photos")
    write_images(Path("photos/train"), {"stray": 1}, seed=7)
    run = train("run", *PROBE, *folder("photos"))
    ratio = run.results().correction.temperature / probe.results().correction.temperature
    assert 1 / 2 < ratio < 2
