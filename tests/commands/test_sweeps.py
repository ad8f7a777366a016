import csv
import gc
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from held import HOLD, wait_until_held
from product import QUICK, ROOT, TRAIN, assert_same_run, snapshot, succeed, tailfocus, train

from tailfocus.classifier import Classifier
from tailfocus.config import data
from tailfocus.config.composing import composed
from tailfocus.runs import Run, find_runs

SMALL = [*QUICK, "model.widths=[8]", "hydra.sweep.dir=sweep"]


def table():
    return list(csv.DictReader(Path("sweep/compare.csv").read_text().splitlines()))


def test_a_grid_ends_in_a_table_and_a_rerun_does_only_what_is_missing(monkeypatch):
    loads, load = [], data.load_source
    monkeypatch.setattr(data, "load_source", lambda config: loads.append(1) or load(config))
    gc.collect()
    before = sum(type(each) is Classifier for each in gc.get_objects())
    outcome = tailfocus("train", "-m", *SMALL, "loss=ce,focal", "seed=0,1")
    assert (outcome.status, len(loads)) == (0, 1)
    assert sum(type(each) is Classifier for each in gc.get_objects()) <= before
    assert all(word in outcome.out for word in ("loss=ce", "loss=focal", "compare.html"))
    done = {run.folder: snapshot(run.folder) for run in find_runs(["sweep"])}
    assert tailfocus("train", "-m", *SMALL, "loss=ce,focal", "seed=0,1,2").status == 0
    assert {folder: snapshot(folder) for folder in done} == done
    assert [row["runs"] for row in table()] == ["3", "3"]


def test_failed_jobs_are_listed_and_the_others_go_on():
    outcome = tailfocus("train", "-m", *SMALL, "optimizer.lr=0.1,1e30,-1,0.2")
    assert (outcome.status, len(table())) == (0, 2)
    assert "failed: the loss turned NaN" in outcome.out
    assert "failed: optimizer: lr must be" in outcome.out


def test_a_sweep_in_which_nothing_finishes_fails():
    assert tailfocus("train", "-m", *SMALL, "loss.gamma=-1,-2").status == 1


def test_the_preset_runs_cross_entropy_once_a_seed():
    assert tailfocus("train", "sweep=losses", *SMALL, "seed=0", "trainer.max_epochs=1").status == 0
    focal = [f"loss={loss} loss.gamma={gamma}" for loss in ("focal", "focal_softmax") for gamma in (0.5, 1, 2)]
    assert sorted(row["settings"] for row in table()) == sorted(["loss=ce", "loss=logit_adjusted", *focal])
    runs = find_runs(["sweep"])
    assert len(runs) == 8
    assert_same_run(runs[-1], train("again", *shlex.split(runs[-1].origin().command)[2:]))


@pytest.mark.slow
def test_joblib_runs_jobs_side_by_side_with_the_same_results():
    succeed(*TRAIN, "-m", *SMALL, "launcher=joblib", "seed=0,1")
    assert_same_run(find_runs(["sweep"])[1], train("alone", "model.widths=[8]", "seed=1"))


@pytest.mark.slow
def test_optuna_maximises_the_validation_score_past_a_diverged_trial():
    succeed(*TRAIN, "sweep=optuna", *SMALL, "hydra.sweeper.n_trials=6", "schedule.warmup=choice(0.1,5)")
    runs = find_runs(["sweep"])
    finished = [run for run in runs if run.finished]
    assert 0 < len(finished) < len(runs) == 6
    best = max(finished, key=lambda run: run.metrics()["score"])
    result = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())
    assert result["best_value"] == best.metrics()["score"]
    assert result["best_params"]["loss.gamma"] == best.config()["loss"]["gamma"]


def test_optuna_keeps_its_study_in_sqlite_and_a_second_search_adds_to_it():
    storage = ["hydra.sweeper.storage=sqlite:///o.db", "hydra.sweeper.study_name=mine", "hydra.sweeper.n_trials=1"]
    for seed in (0, 1):
        outcome = tailfocus("train", "sweep=optuna", *SMALL, *storage, f"hydra.sweeper.sampler.seed={seed}")
        assert outcome.status == 0, outcome.err
    with closing(sqlite3.connect("o.db")) as database:
        stored = [value for (value,) in database.execute("SELECT value FROM trial_values")]
    assert sorted(stored) == sorted(run.results().score for run in find_runs(["sweep"]))
    assert len(stored) == 2


def test_the_slurm_launcher_requeues_at_the_time_limit():
    assert composed(["launcher=slurm"]).hydra.launcher.max_num_timeout > 0


@pytest.mark.slow
def test_under_submitit_a_preempted_job_is_requeued_and_continued():
    """With submitit's local mode. slurm/check.sh does it on a real Slurm."""
    overrides = "model.widths=[8]", "trainer.max_epochs=4", HOLD
    command = [*TRAIN, "-m", *SMALL, *overrides, "hydra/launcher=submitit_local"]
    environment = os.environ | {"HOLD": "1", "PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, env=environment) as driver:
        folder, job = wait_until_held(driver, "sweep")
        os.kill(job, signal.SIGTERM)
        while not any("Bypassing signal SIGTERM" in log.read_text() for log in Path("sweep").rglob("*_log.*")):
            assert driver.poll() is None
            time.sleep(0.05)
        os.kill(job, signal.SIGUSR2)
        assert driver.wait(200) == 0
    assert_same_run(Run(folder), train("whole", *overrides))
    assert [row["runs"] for row in table()] == ["1"]


@pytest.mark.parametrize(("override", "extra"), [("launcher=slurm", "slurm"), ("sweep=optuna", "optuna")])
def test_a_missing_extra_is_named(override, extra, monkeypatch):
    import hydra_plugins

    for module in [name for name in sys.modules if name.startswith("hydra_plugins.")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setattr(hydra_plugins, "__path__", [])
    (line,) = tailfocus("train", "-m", *SMALL, override).err.splitlines()
    assert f'pip install -e ".[{extra}]"' in line


def test_a_search_of_a_probes_learning_rate_is_refused_before_it_begins():
    outcome = tailfocus("train", "experiment=probe", "data=digits", "sweep=optuna", "hydra.sweep.dir=sweep")
    (line,) = outcome.err.splitlines()
    assert (outcome.status, "take optimizer.lr out" in line, Path("sweep").exists()) == (1, True, False)
