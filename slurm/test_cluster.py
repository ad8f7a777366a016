"""What docs/jobs.md says of Slurm, on the cluster that cluster.sh starts. Run it with check.sh."""

import csv
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from held import HOLD, wait_until_held
from product import QUICK, ROOT, TRAIN, assert_same_run, process, succeed
from wandb_server import wandb_server

from tailfocus.runs import Run, find_runs

SMALL = [*QUICK, "model.widths=[8]", "trainer.max_epochs=4", HOLD]
SWEEP = [*TRAIN, "-m", *SMALL, "launcher=slurm", "hydra.launcher.gpus_per_node=null"]
# Slurm's shortest limit. It looks at the clock every 30 seconds, and so warns after 25 to 55.
ONE_MINUTE = ["hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=5"]


@pytest.fixture(autouse=True)
def _on_the_loopback_cluster(tmp_path, monkeypatch):
    if "ClusterName=loopback" not in Path(os.environ["SLURM_CONF"]).read_text():
        pytest.exit("these tests submit and cancel jobs; run them with slurm/check.sh")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    yield
    succeed("scancel", "--me")


def uninterrupted(*overrides):
    succeed(*TRAIN, *SMALL, *overrides, "hydra.run.dir=whole")
    return Run("whole")


def table():
    (file,) = Path().glob("runs/sweep_*/compare.csv")
    return list(csv.DictReader(file.read_text().splitlines()))


def job_logs():
    return "".join(file.read_text() for file in Path().glob("runs/sweep_*/.submitit/*/*_log.*"))


def preempt():
    succeed("srun", "--partition=urgent", "--cpus-per-task=8", "true")


@contextmanager
def held_job(*overrides, environment=os.environ):
    """A sweep of one job, which is training by now. Afterwards the sweep must end well."""
    with subprocess.Popen([*SWEEP, *overrides], env=environment | {"HOLD": "1"}) as driver:
        try:
            folder, _ = wait_until_held(driver, "runs")
            yield Run(folder)
            assert driver.wait(300) == 0, job_logs()
        finally:
            driver.kill()
    assert "Resuming after epoch" in job_logs()
    assert [row["runs"] for row in table()] == ["1"]


def test_a_sweep_ends_in_its_table():
    outcome = succeed(*SWEEP, "hydra.launcher.partition=main", "loss=ce,focal", "seed=0,1")
    assert [row["runs"] for row in table()] == ["2", "2"]
    assert "loss=focal" in outcome.out
    assert_same_run(find_runs(["runs"])[-1], uninterrupted("seed=1"))


def test_a_job_at_its_time_limit_is_requeued_and_continued():
    with held_job(*ONE_MINUTE) as run:
        pass
    assert "this job is timed-out" in job_logs()
    assert_same_run(run, uninterrupted())


def test_a_job_that_is_requeued_by_hand_is_continued():
    with held_job() as run:
        job = succeed("squeue", "--noheader", "--format=%i").out.strip()
        succeed("scontrol", "requeue", job)
    assert_same_run(run, uninterrupted())


def test_a_preempted_job_is_continued():
    with held_job() as run:
        preempt()
    assert "Bypassing signal SIGTERM" in job_logs()
    assert_same_run(run, uninterrupted())


def test_a_job_of_two_tasks_is_continued_after_its_time_limit():
    with held_job("trainer.devices=2", *ONE_MINUTE) as run:
        pass
    assert run.error() is None
    assert_same_run(run, uninterrupted("trainer.devices=2"))


def test_a_job_that_may_not_be_requeued_again_is_listed_in_one_line():
    outcome = process(*SWEEP, *ONE_MINUTE, "hydra.launcher.max_num_timeout=0", env=os.environ | {"HOLD": "1"})
    (run,) = find_runs(["runs"])
    assert run.error() == "error: Job not requeued because: timed-out too many times."
    assert (outcome.status, "timed-out too many times" in outcome.out) == (1, True)


def test_srun_with_two_tasks_makes_one_run():
    srun = ["srun", "--nodes", "1", "--ntasks-per-node", "2"]
    outcome = succeed(*srun, *TRAIN, *SMALL, "trainer.devices=2", "trainer.num_nodes=1", "folder=named")
    (run,) = find_runs(["runs"])
    assert outcome.out.count("Run folder") == 1
    assert_same_run(run, uninterrupted("trainer.devices=2"))


@pytest.mark.parametrize("how", ["time limit", "pre-emption"])
def test_a_requeued_job_is_one_wandb_history(tmp_path, how):
    with wandb_server(tmp_path) as (environment, server):
        if how == "time limit":
            with held_job("logger=wandb", *ONE_MINUTE, environment=environment) as run:
                pass
        else:
            with held_job("logger=wandb", environment=environment) as run:
                preempt()
    (received,) = server.runs.values()
    assert [row["epoch"] for row in received.history if "val/score" in row] == [0, 1, 2, 3]
    assert received.summary["score"] == run.results().score
