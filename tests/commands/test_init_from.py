"""`init_from`: next month's images."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from product import ROOT, assert_same_run, attempt, snapshot, stop_at, tailfocus, train, weights

from tailfocus import Predictor
from tailfocus.runs import Run, find_runs

pytestmark = pytest.mark.usefixtures("blank_charts")

SMALL = ["data=folder", "model.widths=[8]", "data.size=8", "data.batch_size=16"]
STILL = ["optimizer=adamw", "optimizer.lr=1e-12", "optimizer.head_lr=1e-12", "trainer.max_epochs=1"]
FORMAT_1 = ROOT / "tests/fixtures/format1"


def add_pictures(root, month, counts):
    rng = np.random.default_rng(month)
    for name, count in counts.items():
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            coarse = Image.fromarray(rng.integers(200, size=(8, 8, 3), dtype=np.uint8))
            coarse.resize((48, 48), Image.Resampling.BICUBIC).save(Path(root, name, f"{month}_{index}.png"))


def names(run, scored):
    """Of the files that a run scored, or else of those that it trained on."""
    if scored:
        return {Path(row["path"]).parts[-2:] for row in csv.DictReader(run.predictions_table.read_text().splitlines())}
    return {Path(row.image).parts[-2:] for row in run.split_rows() if row.split == "train"}


@pytest.fixture(scope="module")
def january(tmp_path_factory):
    root = tmp_path_factory.mktemp("january")
    add_pictures(root / "photos", 1, {"cat": 24, "dog": 16, "owl": 8})
    return train(root / "run", *SMALL, f"data.root={root / 'photos'}")


@pytest.fixture
def february(january):
    """January's cats and dogs, brighter copies of its dogs, and new pictures, some of a class that sorts first."""
    shutil.copytree(january.folder.parent / "photos", "february", ignore=shutil.ignore_patterns("owl"))
    for file in list(Path("february/dog").iterdir()):
        Image.open(file).point(lambda value: 1.2 * value).save(file.with_suffix(".jpg").with_stem(f"copy{file.stem}"))
    add_pictures("february", 2, {"ant": 10, "cat": 10, "dog": 10})
    return [*SMALL, "data.root=february", f"init_from={january.folder}"]


def test_the_backbone_and_the_rows_are_taken_over_by_name(january, february):
    before = snapshot(january.folder)
    run = train("run", *february, *STILL)
    old, new = weights(january, "best"), weights(run)
    assert run.results().classes == ["ant", "cat", "dog"]
    for key, value in old.items():
        if key.startswith("network.head"):
            torch.testing.assert_close(new[key], torch.stack([value.mean(0), value[0], value[1]]))
        elif "running" not in key and "num_batches" not in key:
            torch.testing.assert_close(new[key], value)
    notes = " ".join(run.results().notes)
    assert "New since the earlier run: class 'ant'" in notes
    assert "lacks the earlier run's class 'owl'" in notes
    assert snapshot(january.folder) == before
    assert [each.folder for each in find_runs(["."])] == [run.folder]


@pytest.mark.parametrize(
    "split", [["data.seed=5"], ["data.folds=2"], ["data.folds=2", "data.test_fraction=0"]], ids=str
)
@pytest.mark.parametrize("originals", ["listed", "not listed"])
def test_what_was_trained_on_and_its_twins_train_and_are_never_scored(january, february, split, originals):
    if originals == "not listed":
        for file in Path("february/dog").glob("1_*"):
            file.unlink()
    run = train("run", *february, *split, "trainer.max_epochs=1")
    seen = names(january, scored=False)
    seen |= {(label, f"copy{name[:-3]}jpg") for label, name in seen}
    seen = {each for each in seen if Path("february", *each).exists()}
    assert seen <= names(run, scored=False)
    assert not seen & names(run, scored=True)
    if "data.folds=2" in split:
        assert len(names(run, scored=True) | seen) == len(list(Path("february").glob("*/*")))
        assert tailfocus("evaluate", "run", "--recall", "cat=0.5").status == 0


def test_what_the_first_of_three_runs_saw_is_remembered_without_its_folder(january):
    shutil.copytree(january.folder, "first")
    add_pictures("second_photos", 2, {"cat": 10, "dog": 10, "owl": 10})
    train("second", *SMALL, "data.root=second_photos", "init_from=first", "trainer.max_epochs=1")
    shutil.rmtree("first")
    assert tailfocus("rebalance", "second", "--out", "balanced").status == 0

    old_photos = f"data.root={january.folder.parent / 'photos'}"
    third = train("third", *SMALL, old_photos, "init_from=balanced", "data.folds=2", "trainer.max_epochs=1")
    assert names(third, scored=True) == names(january, scored=True)
    scored = Predictor("second").evaluation(old_photos).test.per_class.support
    assert sum(scored) == sum(january.results().test.per_class.support)


def test_a_probe_can_follow_a_trained_network_and_leaves_its_backbone(january, february):
    no_training = ["head.fit=true", "trainer.max_epochs=0", "augment=none", "~optimizer", "schedule=none"]
    run = train("run", *february, *no_training, "data.folds=2")
    old, new = weights(january, "best"), weights(run, "best")
    assert all(new[key].equal(value) for key, value in old.items() if not key.startswith("network.head"))
    assert not names(january, scored=False) & names(run, scored=True)


@pytest.mark.parametrize("size", [[], ["data.size=20", "data.twins=false"]], ids=["same size", "other size"])
def test_it_starts_from_a_format_1_run(size):
    earlier = Run(FORMAT_1 / "scans_finished")
    stored = earlier.config()
    model = [f"model.widths={stored['model']['widths']}".replace(" ", ""), f"data.size={stored['data']['size']}"]
    data = ["data=folder", f"data.root={FORMAT_1 / 'scans'}", "data.folds=2", "data.test_fraction=0"]
    run = train("run", *data, *model, *size, *STILL, f"init_from={earlier.folder}")
    torch.testing.assert_close(weights(run)["network.head.weight"], weights(earlier, "best")["network.head.weight"])
    assert names(run, scored=True)
    assert not names(run, scored=True) & names(earlier, scored=False)


@pytest.mark.usefixtures("tiny_backbones")
@pytest.mark.slow
def test_a_head_without_patches_gets_columns_of_zeros_for_them(january, february):
    timm = ["model=timm", "model.name=test_resnet", "data=folder", "data.size=32", "head.fit=false", *STILL]
    old = train("old", *timm, f"data.root={january.folder.parent / 'photos'}", "model.patches=false")
    new = train("new", *timm, "data.root=february", "init_from=old")
    old_rows, new_rows = weights(old, "best")["network.head.weight"][:2], weights(new)["network.head.weight"][1:]
    torch.testing.assert_close(new_rows, torch.cat([old_rows, 0 * old_rows, 0 * old_rows], dim=1))


@pytest.mark.slow
def test_it_resumes_exactly_but_not_from_another_run(january, february):
    shutil.copytree(january.folder, "earlier")
    overrides = [*february, "init_from=earlier", "data.folds=2"]
    whole = train("whole", *overrides)
    stop_at(6, "stopped", *overrides)
    shutil.copytree("stopped", "orphan")
    assert tailfocus("resume", "stopped").status == 0
    assert_same_run(Run("stopped"), whole)

    shutil.rmtree("earlier")
    shutil.copytree("whole", "earlier")
    assert "holds another run" in tailfocus("resume", "orphan").err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("init_from=nowhere", "needs a finished run"),
        ("model.widths=[16]", "model.widths is [8] there and [16] here"),
        ("loss=ldam", "cosine head"),
        ("data.size=64", "doesn't fit"),
    ],
)
def test_a_run_that_doesnt_fit_is_refused(february, overrides, message):
    outcome = attempt("run", *february, overrides)
    assert (outcome.status, message in outcome.err.splitlines()[-1]) == (1, True), outcome.err
    assert not Path("run").exists()


def test_with_nothing_new_to_score_it_says_so(january):
    photos = [*SMALL, f"data.root={january.folder.parent / 'photos'}"]
    train("all", *photos, "data.folds=2", "data.test_fraction=0", "trainer.max_epochs=1")
    assert (
        "there are 0 that the run of init_from hasn't" in attempt("run", *photos, "init_from=all", "data.folds=2").err
    )
    assert "has trained on all that was held out" in attempt("run", *photos, "init_from=all").err


@pytest.mark.parametrize("named_then", [True, False])
def test_new_photos_of_an_earlier_patient_are_never_scored(named_then):
    pattern = r"data.group_pattern=_(\d+)\."
    add_pictures("old", 1, {"cat": 8, "dog": 8})
    old = train("first", *SMALL, "data.root=old", *[pattern] * named_then, "trainer.max_epochs=1")
    shutil.rmtree("old")
    add_pictures("new", 2, {"cat": 14, "dog": 14})
    new = train("second", *SMALL, "data.root=new", pattern, "init_from=first", "data.folds=2", "trainer.max_epochs=1")

    def patients(files):
        return {name.partition("_")[2] for _, name in files}

    everyone = {f"{index}.png" for index in range(14)}
    assert patients(names(new, scored=True)) == everyone - patients(names(old, scored=False))
