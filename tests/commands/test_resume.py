"""The same command into the same folder continues it, exactly."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from product import QUICK, ROOT, TRAIN, assert_same_run, attempt, snapshot, succeed, tailfocus, train

from tailfocus import job
from tailfocus.data.digits import digits
from tailfocus.runs import checkpoints
from tailfocus.classifier import Classifier
from tailfocus.errors import Stopped
from tailfocus.runs import Run

HARD = ["loss=ldam", "weighting=deferred", "sampling=sqrt", "mixing=both", "augment=strong", "model.widths=[16,16]"]
SHORT, LONG = [*HARD, "trainer.max_epochs=5"], [*HARD, "trainer.max_epochs=40"]


@pytest.fixture
def stop_at(monkeypatch):
    def stop(step, folder, *overrides):
        def before_step(self, *_):
            if self.global_step == step:
                raise Stopped(143)

        with monkeypatch.context() as patch:
            patch.setattr(checkpoints, "PATIENCE", 0)
            patch.setattr(Classifier, "on_train_batch_start", before_step)
            assert attempt(folder, *overrides).status == 143
        return Run(folder)

    return stop


@pytest.mark.parametrize("more", [[], ["data.val_fraction=0"], ["trainer.check_val_every_n_epoch=2"]], ids=str)
@pytest.mark.parametrize("stops", [[3], [8], [12, 20, 39]], ids=str)
def test_a_resumed_run_is_bit_for_bit_the_whole_one(stop_at, stops, more):
    for step in stops:
        run = stop_at(step, "stopped", *SHORT, *more)
    origin = run.origin()
    assert tailfocus("resume", "stopped").status == 0  # without retyping the loss
    assert_same_run(run, train("whole", *SHORT, *more))
    assert run.origin() == origin


def test_a_stop_between_training_and_scoring_trains_no_further(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(job, "final_results", lambda *_: exit(143))
        assert attempt("stopped").status == 143
    assert_same_run(train("stopped"), train("whole"))


def test_a_finished_run_prints_its_result_and_does_no_work():
    first = attempt("run")
    before = snapshot("run")
    assert (
        attempt("run", "trainer.accelerator=auto", "compile=false").out == tailfocus("resume", "run").out == first.out
    )
    assert snapshot("run") == before


def test_other_settings_are_refused_by_name(stop_at):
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


def test_moved_data_resumes_and_changed_data_does_not(stop_at, photos):
    shutil.copytree(photos, "here")
    overrides = "data=folder", "data.root=here", "data.size=8", "data.batch_size=16"
    run, whole = stop_at(5, "run", *overrides), train("whole", *overrides)
    shutil.copytree("here", "moved")
    Image.new("RGB", (9, 9)).save("here/train/red/0.png")
    assert "data has changed" in attempt("run", *overrides).err
    assert tailfocus("resume", "run", "data.root=moved").status == 0
    assert_same_run(run, whole)


def test_two_processes_cannot_write_to_one_run(stop_at):
    with stop_at(9, "run").lock():
        assert "another process" in attempt("run").err


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_failed_write_is_an_error_and_leaves_the_checkpoint_whole(stop_at, monkeypatch, code):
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
def test_a_signal_exits_with_its_status_and_the_way_on(whole, number, status):
    run = Run("run")
    message, actual = signalled(run, number, run.last_checkpoint)
    assert (actual, message.splitlines()[-1]) == (status, f"Stopped. To continue: tailfocus resume {run.folder}")
    assert_same_run(train("run", *LONG), whole)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 2)) for seed in range(30)])
def test_sigkill_at_a_random_moment_loses_nothing(whole, seed):
    run = Run("run")
    signalled(run, signal.SIGKILL, run.config_file, random.Random(seed).uniform(0, whole.metrics()["seconds"] + 0.3))
    assert_same_run(train("run", *LONG), whole)
    assert not [*run.folder.rglob("*.partial")]


def test_a_resumed_run_keeps_its_wandb_id():
    run = Run("run")
    signalled(run, signal.SIGTERM, run.last_checkpoint, more=["logger=wandb"])
    succeed(*TRAIN, *QUICK, *LONG, "logger=wandb", "hydra.run.dir=run")
    assert [file.name for file in run.folder.glob("wandb/offline*/*.wandb")] == [f"run-{run.origin()['id']}.wandb"] * 2


def test_a_finished_format_1_folder_evaluates_and_predicts():
    run = Run(shutil.copytree(ROOT / "tests/fixtures/format1/finished", "run"))
    assert tailfocus("evaluate", "run", "--out", "scores.json").status == 0
    assert Path("scores.json").read_text().count(str(run.metrics()["test_adjusted"]["confusion"])) >= 1
    Image.fromarray(digits().sets["test"].images()[0, ..., 0]).save("zero.png")
    assert tailfocus("predict", "run", "zero.png", "--raw", "--out", "out.csv").status == 0
    _, label, confidence, *_ = Path("out.csv").read_text().splitlines()[1].split(",")
    expected = torch.from_numpy(np.load(run.predictions_file)["logits"][0]).softmax(0)
    assert (int(label), float(confidence)) == (expected.argmax(), pytest.approx(expected.max().item(), abs=1e-4))
    assert tailfocus("compare", "run").status == 0


def test_a_stopped_format_1_folder_resumes():
    run = Run(shutil.copytree(ROOT / "tests/fixtures/format1/stopped", "run"))
    finished = Run(ROOT / "tests/fixtures/format1/finished")
    assert tailfocus("resume", "run").status == 0
    assert run.history()[:2] == finished.history()[:2]
    # Another processor rounds differently.
    losses = [[row["train/loss"] for row in each.history()] for each in (run, finished)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
