"""`data.folds`, and scores on data with copies and groups, through the command line."""

import csv
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from product import QUICK, TRAIN, assert_same_run, attempt, succeed, tailfocus, train, write_images
from scipy import stats
from sklearn import metrics as sk

from tailfocus import Predictor, training
from tailfocus.runs import Run, checkpoints
from tailfocus.runs.signals import Stopped

SMALL = ["model.widths=[8]", "data.size=8", "data.batch_size=16"]
FOLDS = [*SMALL, "data.folds=3", "data.test_fraction=0"]


def rows(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def folder(root):
    return "data=folder", f"data.root={root}"


def noise(rng):
    return Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8))


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    root = tmp_path_factory.mktemp("pool")
    write_images(root, {"blue": 40, "green": 20, "red": 12})
    return root


@pytest.fixture(scope="module")
def folds_run(tmp_path_factory, pool):
    return train(tmp_path_factory.mktemp("folds") / "run", *folder(pool), *FOLDS, "logger=csv")


@pytest.fixture
def fits(monkeypatch):
    """Each network that was fitted, with the names of its training images."""
    found, fit = [], training.fit

    def watched(config, splits, *others):
        found.append((set(splits.sets["train"].names), fit(config, splits, *others)))
        return found[-1][1]

    monkeypatch.setattr(training, "fit", watched)
    return found


def test_every_image_is_scored_once_by_a_network_that_saw_neither_it_nor_its_group(pool, fits):
    run = train("run", *folder(pool), *FOLDS, r"data.group_pattern=(\d)\.")
    record, saved = rows(run.split_file), np.load(run.predictions_file)
    images = Predictor(run).own_data().sets["train"]
    *folds, (everything, _) = fits
    assert everything == {row["image"] for row in record}
    assert len(folds) == 3
    for fold, (trained_on, fitted) in enumerate(folds):
        held_out = np.array([row["fold"] == str(fold) for row in record])
        assert trained_on == everything - set(images.names[held_out])
        assert not {name[-5] for name in trained_on} & {name[-5] for name in images.names[held_out]}
        assert fitted.selected.epoch == 1
        np.testing.assert_array_equal(saved["val_logits"][held_out], fitted.outputs(images[held_out]).logits)


def test_the_scores_are_the_pooled_ones_and_say_so(folds_run):
    metrics, saved = folds_run.metrics(), np.load(folds_run.predictions_file)
    corrected = saved["val_logits"] - metrics["correction"]["tau"] * np.log(metrics["train_counts"])
    assert metrics["score"] == pytest.approx(sk.balanced_accuracy_score(saved["val_labels"], corrected.argmax(1)))
    assert metrics["val"]["per_class"]["support"] == metrics["train_counts"] == [40, 20, 12]
    assert not {"test", "test_adjusted"} & set(metrics)
    low, high = metrics["score_interval"]
    assert low < metrics["score"] <= high

    out = tailfocus("evaluate", folds_run.folder).out
    assert f"[{100 * low:.1f}, {100 * high:.1f}]" in out
    assert all("These figures are cross-validated" in text for text in (out, folds_run.report_file.read_text()))


def test_it_is_one_folder_and_one_log_with_each_epoch_once(folds_run):
    (log,) = folds_run.folder.rglob("metrics.csv")
    for name in ("fold_0/train/loss", "fold_2/train/loss", "train/loss"):
        assert [row["epoch"] for row in rows(log) if row[name]] == ["0", "1"]
    assert sorted(file.name for file in folds_run.folder.rglob("*.ckpt")) == ["best.ckpt", "last.ckpt"]
    assert "1 " in tailfocus("compare", folds_run.folder).out


def test_it_resumes_without_repeating_finished_folds(pool, fits, monkeypatch):
    def stop(self, trainer, _):
        if self.run.folder.name == "1" and trainer.current_epoch == 1:
            raise Stopped(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "on_train_epoch_start", stop)
        assert attempt("stopped", *folder(pool), *FOLDS).status == 143
    fits.clear()
    assert tailfocus("resume", "stopped").err.count("Resuming after epoch 0") == 1
    assert len(fits) == 3  # the rest of the second fold, the third, and the final network
    assert_same_run(Run("stopped"), train("whole", *folder(pool), *FOLDS))
    assert Run("stopped").predictions_table.read_text() == Run("whole").predictions_table.read_text()


def test_a_test_split_stays_out_of_the_folds_and_a_validation_split_joins_them(photos):
    shutil.copytree(photos, "data")
    write_images(Path("data/val"), {"blue": 2, "green": 2, "red": 2}, seed=2)
    metrics = train("run", *folder("data"), *SMALL, "data.folds=3").metrics()
    assert [metrics[block]["per_class"]["support"] for block in ("val", "test")] == [[42, 22, 10], [6, 6, 6]]
    assert Predictor("run").evaluate()["test_adjusted"] == metrics["test_adjusted"]
    assert "out of fold" in tailfocus("rebalance", "run", "--out", "new").err


@pytest.mark.parametrize("more", ["loss=ldam weighting=inverse", "loss=logit_adjusted sampling=balanced mixing=mixup"])
def test_a_class_with_fewer_groups_than_folds_is_handled_and_named(more):
    write_images(Path("data"), {"common": 30, "pair": 2, "single": 1})
    metrics = train("run", *folder("data"), *FOLDS, *more.split()).metrics()
    assert metrics["val"]["per_class"]["support"] == [30, 2, 1]
    assert any("in each of the 3 folds: class 'pair'" in note for note in metrics["notes"])
    assert any("in one fold" in note and "'single'" in note for note in metrics["notes"])


def test_a_sweep_over_folds_ends_in_a_paired_table_with_one_seed(pool):
    outcome = tailfocus("train", "-m", *QUICK, *folder(pool), *FOLDS, "loss=ce,focal", "hydra.sweep.dir=sweep")
    assert all(text in outcome.out for text in ("Cross-validated scores", "The data shows")), outcome.err
    (focal,) = (row for row in rows("sweep/compare.csv") if row["settings"] == "loss=focal")
    assert float(focal["val_adjusted_difference_low"]) < float(focal["val_adjusted_difference_high"])


def test_copied_noise_scores_chance_and_its_interval_counts_pictures():
    rng = np.random.default_rng(0)
    for name in "ab":
        Path("data", name).mkdir(parents=True)
        for picture in range(30):
            image = noise(rng)
            for copy in range(4):
                image.save(f"data/{name}/{picture}_{copy}.png")
    overrides = [*folder("data"), "data.size=16", "augment=none", "data.folds=3", "data.test_fraction=0"]
    scores = train("run", *overrides, "trainer.max_epochs=8", "model.widths=[32]").results().val
    low, high = scores.balanced_accuracy_interval
    assert low < 0.5 < high
    assert (scores.per_class.support, scores.per_class.groups) == ([120, 120], [30, 30])
    expected = stats.binomtest(round(30 * scores.per_class.recall[0]), 30).proportion_ci(method="wilson")
    assert scores.per_class.recall_interval[0] == pytest.approx(expected, abs=1e-6)


def test_a_split_of_the_users_with_twins_across_it_is_kept_and_scored_without_them_too(photos):
    shutil.copytree(photos, "data")
    Image.open("data/train/red/0.png").save("data/test/red/again.jpg", quality=95)
    outcome = attempt("run", *folder("data"), *SMALL)
    metrics = Run("run").metrics()
    assert [metrics[block]["per_class"]["support"] for block in ("test", "test_unseen")] == [[6, 6, 7], [6, 6, 6]]
    assert "test without twins of training images" in outcome.out
    assert any("again.jpg" in note for note in metrics["notes"])
    assert Predictor("run").evaluate()["test_unseen_adjusted"] == metrics["test_unseen_adjusted"]


def test_other_data_is_scored_without_the_twins_of_training_images(photos_run, photos):
    shutil.copytree(photos / "test", "other")
    Image.open(photos / "train/red/0.png").save("other/red/again.jpg", quality=95)
    assert Predictor(photos_run).evaluate("data.root=other")["test"]["per_class"]["support"] == [6, 6, 6]


def test_a_single_split_with_tiny_classes_suggests_folds(photos_run, digits_run):
    assert any("Too small to judge" in note and "data.folds=5" in note for note in photos_run.metrics()["notes"])
    assert digits_run.metrics()["notes"] == []
    page = photos_run.report_file.read_text()
    assert page.index("Too small to judge") < page.index("<table>")


def test_a_network_that_always_answers_with_one_class_has_failed():
    images, labels = np.zeros((60, 8, 8), np.uint8), np.arange(60) % 3
    np.savez("blank.npz", x_train=images, y_train=labels, x_val=images, y_val=labels, x_test=images, y_test=labels)
    assert "Note: Training failed" in attempt("run", "data=arrays", "data.root=blank.npz", "model.widths=[8]").out
    assert Run("run").metrics()["notes"][0].startswith("Training failed")


def test_wrong_labels_come_first_in_predictions_csv_and_are_shown_with_conflicts():
    rng = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green")):
        Path("data", name).mkdir(parents=True)
        for index in range(30):
            pixels = np.array(noise(rng)) // 2
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(f"data/{name}/{name}{index}.png")
    Path("data/red/red0.png").rename("data/green/moved.png")
    shutil.copy("data/green/green0.png", "data/red/copied.png")
    run = train("run", *folder("data"), *FOLDS, "trainer.max_epochs=5")

    table = rows(run.predictions_table)
    assert sorted(row["path"] for row in table) == sorted(str(file.absolute()) for file in Path("data").glob("*/*"))
    first = {(Path(row["path"]).name, row["label"], row["prediction"]) for row in table[:2]}
    assert first == {("moved.png", "green", "red"), ("copied.png", "red", "green")}
    beliefs = [float(row["probability"]) for row in table]
    assert beliefs == sorted(beliefs)
    suspects, conflicts = run.report_file.read_text().split("likely wrong")[1].split("conflicting labels: 1")
    assert "<code>green/moved.png</code>" in suspects
    assert all(f"<code>{name}</code>" in conflicts for name in ("red/copied.png", "green/green0.png"))


def test_strips_train_and_export_at_their_own_shape(pool):
    run = train("run", *folder(pool), *SMALL, "data.size=[8,32]")
    assert run.results().input_shape == [8, 32, 3]
    assert Predictor(run).export("model.pt2") < 1e-5


def test_a_12_bit_scan_is_predicted_on_the_scale_that_it_was_trained_on():
    rng = np.random.default_rng(0)
    for label, name in enumerate(("dim", "bright")):
        Path("data", name).mkdir(parents=True)
        for index in range(20):
            pixels = rng.integers(1500, size=(8, 8)) + 2000 * label
            Image.fromarray(pixels.astype(np.uint16)).save(f"data/{name}/{index}.png")
    run = train("run", *folder("data"), *SMALL, "trainer.max_epochs=5")
    assert json.loads(run.origin_file.read_text())["white"] == 4095
    for row in (row for row in rows(run.predictions_table) if row["split"] == "test"):
        ((label, confidence), _) = next(Predictor(run).predict(row["path"])).ranking  # the dim ones alone have 11 bits
        assert (label, confidence) == (row["label"], pytest.approx(float(row["confidence"]), abs=1e-4))


def test_a_run_with_nothing_to_score_is_refused(pool):
    assert "data.folds=5" in attempt("run", *folder(pool), "data.val_fraction=0", "data.test_fraction=0").err


def test_without_a_test_split_or_folds_the_validation_figures_are_called_too_high(pool):
    outcome = attempt("run", *folder(pool), *SMALL, "data.test_fraction=0")
    assert "so they are too high" in outcome.out
    assert torch.load(Run("run").best_checkpoint)["epoch"] == 1
    assert tailfocus("rebalance", "run", "--out", "new").status == 0


@pytest.mark.slow
def test_two_ranks_score_every_image_once_with_the_networks_that_they_save(pool):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "MASTER_ADDR": "127.0.0.1"}
    overrides = [*QUICK, *folder(pool), *SMALL, "data.folds=3", "trainer.devices=2", "hydra.run.dir=run"]
    succeed(*TRAIN, *overrides, env=loopback)
    results = Run("run").results()
    assert np.add(results.val.per_class.support, results.test.per_class.support).tolist() == [40, 20, 12]
    assert Predictor("run").evaluation().test.nll == pytest.approx(results.test.nll, rel=1e-5)


def patients(count=20, shots=2, seed=0, name="labels.csv"):
    rng, lines = np.random.default_rng(seed), []
    for patient in range(count):
        for shot in range(shots):
            noise(rng).save(f"{seed}_{patient}_{shot}.png")
            lines.append(f"{seed}_{patient}_{shot}.png,{patient % 2},p{patient}\n")
    with Path(name).open("a") as file:
        file.writelines(["path,label,patient\n", *lines])
    return "data=csv", "data.root=labels.csv", "data.group_column=patient", *SMALL


def test_new_images_of_training_patients_are_not_scored():
    run = train("run", *patients())
    patients(shots=1, seed=1)
    tested = sum(run.results().test.per_class.support)
    assert sum(Predictor(run).evaluation("data.root=labels.csv").test.per_class.support) == tested * 3 // 2
    patients(shots=1, seed=2, name="only_new.csv")
    assert any("Group-mates" in note for note in Predictor(run).evaluation("data.root=only_new.csv").notes)


def test_mended_groups_are_changed_data():
    overrides = patients()
    train("run", *overrides)
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(",p2\n", ",p0\n"))
    assert "data has changed" in attempt("run", *overrides).err


def test_runs_on_other_folds_are_never_paired():
    overrides = [*patients(), "data.folds=3", "data.test_fraction=0"]
    train("runs/grouped", *overrides)
    train("runs/leaky", *overrides, "data.group_column=null")
    out = tailfocus("compare", "runs").out
    assert (out.count("fingerprint="), "The data shows" in out) == (2, False)


def test_twins_are_left_out_though_one_of_the_runs_files_is_gone():
    run = train("run", *patients(shots=1), "data.group_column=null")
    for row in rows(run.split_file):
        Path("other", row["label"]).mkdir(parents=True, exist_ok=True)
        Image.open(row["image"]).save(Path("other", row["label"], Path(row["image"]).stem + ".jpg"), quality=95)
    Path(next(row["image"] for row in rows(run.split_file) if row["split"] == "train")).unlink()
    found = Predictor(run).evaluation(*folder("other"))
    assert sum(found.test.per_class.support) == sum(run.results().test.per_class.support) + 1
    assert any(note.startswith("1 of the run's images") for note in found.notes)


def test_dropped_classes_stay_dropped_on_other_data(photos):
    run = train("run", *folder(photos / "train"), *SMALL, "data.drop_classes=[red]")
    assert Predictor(run).evaluation(*folder(photos / "test")).test.per_class.support == [6, 6]


def test_each_alternative_of_a_pattern_names_a_group_and_one_that_names_none_is_refused(pool):
    run = train("run", *folder(pool), *SMALL, r"data.group_pattern=(\d)\.png|(\d)\.jpg")
    assert len({row["group"] for row in rows(run.split_file)}) == 10
    assert "no group's name" in attempt("none", *folder(pool), r"data.group_pattern=(p\d+)_|$").err


def test_the_ids_of_arrays_are_read_as_those_of_a_table():
    images, labels = np.random.default_rng(0).integers(256, size=(2, 8, 16, 16), dtype=np.uint8), np.arange(8) % 2
    ids = {"groups_train": np.arange(8), "groups_test": np.array([0, 1, 2, 30, np.nan, np.nan, np.nan, np.nan])}
    np.savez("a.npz", x_train=images[0], y_train=labels, x_test=images[1], y_test=labels, **ids)
    results = train("run", "data=arrays", "data.root=a.npz", "data.val_fraction=0", *SMALL).results()
    assert (sum(results.test_unseen.per_class.support), results.test.per_class.groups) == (5, [4, 4])
