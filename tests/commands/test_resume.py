"""The same command into the same folder continues it, exactly."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image
from product import QUICK, TRAIN, assert_same_run, attempt, snapshot, stop_at, succeed, tailfocus, train

from tailfocus import training
from tailfocus.runs import Run

pytestmark = pytest.mark.usefixtures("blank_charts")

HARD = ["loss=ldam", "weighting=deferred", "sampling=sqrt", "mixing=both", "augment=strong", "model.widths=[16,16]"]
SHORT, LONG = [*HARD, "trainer.max_epochs=5"], [*HARD, "trainer.max_epochs=40"]


@pytest.mark.parametrize(
    "more", [[], ["data.val_fraction=0"], ["trainer.check_val_every_n_epoch=2"], ["callbacks=ema"]], ids=str
)
def test_a_resumed_run_is_bit_for_bit_the_whole_one(more):
    whole = train("whole", *SHORT, *more)
    for folder, stops in {"within_an_epoch": [3], "between_epochs": [8], "thrice": [12, 20, 39]}.items():
        for step in stops:
            run = stop_at(step, folder, *SHORT, *more)
        origin = run.origin()
        assert tailfocus("resume", folder).status == 0  # without retyping the loss
        assert_same_run(run, whole)
        assert run.origin() == origin


@pytest.mark.parametrize(
    "overrides",
    [
        "seed=0",
        "trainer.max_steps=11 trainer.check_val_every_n_epoch=5",
        "callbacks=ema data.val_fraction=0",
        "callbacks=ema trainer.check_val_every_n_epoch=3 trainer.max_epochs=4",
        "callbacks=early_stopping +callbacks.early_stopping.min_delta=1 callbacks.early_stopping.patience=1 "
        "trainer.max_epochs=9",
    ],
)
def test_a_stop_between_training_and_scoring_trains_no_further(monkeypatch, overrides):
    with monkeypatch.context() as patch:
        patch.setattr(training, "choose_correction", lambda *_: exit(143))
        assert attempt("stopped", *overrides.split()).status == 143
    assert_same_run(train("stopped", *overrides.split()), train("whole", *overrides.split()))


def test_a_finished_run_prints_its_result_and_does_no_work():
    first = attempt("run")
    before = snapshot("run")
    assert (
        attempt("run", "trainer.accelerator=auto", "compile=false").out == tailfocus("resume", "run").out == first.out
    )
    assert snapshot("run") == before


@pytest.mark.parametrize("change", ["label", "image", "more"])
def test_a_finished_folder_refuses_changed_data_and_says_when_it_trains_nothing(photos, change):
    shutil.copytree(photos / "test", "here")
    files = sorted(Path("here").glob("*/*"))
    text = "path,label\n" + "".join(f"{file},{file.parent.name}\n" for file in files[1:])
    Path("labels.csv").write_text(text)
    overrides = "data=csv", "data.root=labels.csv", "data.size=8"
    before = snapshot(train("run", *overrides).folder)
    assert "Nothing was trained" in attempt("run", *overrides).err

    if change == "image":
        Image.new("RGB", (9, 9)).save(files[1])
    else:
        Path("labels.csv").write_text(
            text.replace(",red", ",blue", 1) if change == "label" else f"{text}{files[0]},blue"
        )
    outcome = attempt("run", *overrides)
    assert (outcome.status, outcome.out, "data has changed" in outcome.err) == (1, "", True)
    assert snapshot("run") == before


def test_other_settings_are_refused_by_name():
    before = snapshot(stop_at(9, "run").folder)
    outcome = attempt("run", "loss.gamma=1", "seed=3")
    assert outcome.status == 1
    assert "seed: 0 there, 3 here; loss.gamma: 2.0 there, 1 here" in outcome.err
    assert "can't be changed" in tailfocus("resume", "run", "loss.gamma=1").err
    assert snapshot("run") == before


def test_somebody_elses_files_are_not_overwritten():
    Path("metrics.json").write_text("mine")
    assert "would be overwritten" in attempt(".").err
    assert Path("metrics.json").read_text() == "mine"


def test_moved_data_resumes_and_changed_data_does_not(photos):
    shutil.copytree(photos, "here")
    overrides = "data=folder", "data.root=here", "data.size=8", "data.batch_size=16"
    run, whole = stop_at(5, "run", *overrides), train("whole", *overrides)
    shutil.copytree("here", "moved")
    Image.new("RGB", (9, 9)).save("here/train/red/0.png")
    assert "data has changed" in attempt("run", *overrides).err
    assert tailfocus("resume", "run", "data.root=moved").status == 0
    assert_same_run(run, whole)


def test_two_processes_cannot_write_to_one_run():
    with stop_at(9, "run").lock():
        assert "another process" in attempt("run").err


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_failed_write_is_an_error_and_leaves_the_checkpoint_whole(monkeypatch, code):
    def refuse(source, target, replace=os.replace):
        if str(target).endswith("last.ckpt"):
            raise OSError(code, os.strerror(code))
        replace(source, target)

    run = stop_at(9, "run", *SHORT)
    before = run.last_checkpoint.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        outcome = attempt("run", *SHORT)
    assert outcome.status == 1
    assert f"cannot write {run.last_checkpoint}: {os.strerror(code)}" in outcome.err
    assert run.last_checkpoint.read_bytes() == before
    assert_same_run(train("run", *SHORT), train("whole", *SHORT))
    assert not run.error()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole") / "run", *LONG)


def signalled(run, number, once, delay=0.0, more=()):
    command = [*TRAIN, *QUICK, *LONG, *more, f"hydra.run.dir={run.folder}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        while not once.exists():
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.005)
        time.sleep(delay)
        child.send_signal(number)
        return child.stderr.read(), child.wait()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
@pytest.mark.slow
def test_a_signal_exits_with_its_status_and_the_way_on(whole, number, status):
    run = Run("run")
    message, actual = signalled(run, number, run.last_checkpoint)
    assert (actual, message.splitlines()[-1]) == (status, f"Stopped. To continue: tailfocus resume {run.folder}")
    assert_same_run(train("run", *LONG), whole)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_sigkill_at_a_random_moment_loses_nothing(whole, seed):
    run = Run("run")
    signalled(run, signal.SIGKILL, run.config_file, random.Random(seed).uniform(0, whole.metrics()["seconds"] + 0.3))
    assert_same_run(train("run", *LONG), whole)
    assert not [*run.folder.rglob("*.partial")]


@pytest.mark.slow
def test_a_resumed_run_keeps_its_wandb_id():
    run = Run("run")
    signalled(run, signal.SIGTERM, run.last_checkpoint, more=["logger=wandb"])
    succeed(*TRAIN, *QUICK, *LONG, "logger=wandb", "hydra.run.dir=run")
    assert [file.name for file in run.folder.glob("wandb/offline*/*.wandb")] == [f"run-{run.origin().id}.wandb"] * 2
