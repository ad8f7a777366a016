"""Every service of compose.yaml, through `make docker-train`, in the image that check.sh has built."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml
from product import ROOT, assert_same_run, process, snapshot, succeed, write_images
from wandb_server import KEY, wandb_server

from tailfocus.runs import Run, find_runs

USER = 4321  # whom the image doesn't know
LONG = "data=digits model.widths=[8] trainer.max_epochs=150"


@pytest.fixture(scope="module")
def container():
    name = succeed("buildah", "from", "--pull-never", os.environ["IMAGE"]).out.strip()
    succeed("buildah", "config", "--volume", "-", name)  # at random, buildah prefers a VOLUME to what is mounted there
    yield name
    succeed("buildah", "rm", name)


@pytest.fixture(autouse=True)
def _in_a_users_checkout(tmp_path, monkeypatch, container):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONTAINER", container)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    shutil.copy(ROOT / "Makefile", ".")
    shutil.copytree(ROOT / "docker", "docker")
    for folder in ("data", "runs"):
        make_users_folder(folder)


def make_users_folder(name):
    Path(name).mkdir()
    os.chown(name, USER, USER)


def make(service, arguments, *variables):
    ours = [f"COMPOSE={sys.executable} docker/compose_on_buildah.py", f"HOST_USER={USER}:{USER}"]
    return ["make", "-s", "docker-train", *ours, f"SERVICE={service}", f"ARGS={arguments}", *variables]


def first_process_of_the_user(parent):
    """The service's command. It is looked for below our own `make`, so it can't be somebody else's job."""
    return next(child for child in psutil.Process(parent.pid).children(recursive=True) if child.uids().real == USER)


def stop_once_it_trains(command, **options):
    """SIGTERM, as from `docker stop`. Returns the process's id inside its container, and what was printed."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as job:
        while not any(Path("runs").rglob("last.ckpt")):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.05)
        service = first_process_of_the_user(job)
        status = Path(f"/proc/{service.pid}/status").read_text().splitlines()
        (ids,) = (line.split() for line in status if line.startswith("NSpid"))
        service.send_signal(signal.SIGTERM)
        _, err = job.communicate(timeout=120)
    return int(ids[-1]), err


def sweep_server(tmp_path, *fixed):
    sweep = yaml.safe_load((ROOT / "conf/wandb_sweep.yaml").read_text())
    sweep["command"] += fixed
    trial = {"type": "run", "run_id": "trial1", "program": sweep["program"], "args": {"loss.gamma": {"value": 1.25}}}
    return wandb_server(tmp_path, yaml.safe_dump(sweep), [trial])


def test_these_are_all_the_services():
    assert set(yaml.safe_load(Path("docker/compose.yaml").read_text())["services"]) == {"cpu", "gpu", "agent"}


def test_the_image_by_itself_is_not_root(container):
    assert succeed("buildah", "run", container, "--", "id", "-u").out.strip() == "1000"


def test_cpu_stops_on_sigterm_as_process_1_and_the_same_command_continues():
    process_id, err = stop_once_it_trains(make("cpu", LONG))
    (run,) = find_runs(["runs"])
    assert (process_id, run.finished) == (1, False)
    assert "Stopped. To continue" in err
    assert "Error 143" in err  # make's report of the exit status

    assert "Resuming after epoch" in succeed(*make("cpu", LONG)).err
    succeed(*make("cpu", f"{LONG} hydra.run.dir=runs/whole"))
    assert_same_run(run, Run("runs/whole"))
    assert run.metrics_file.stat().st_uid == USER


def test_cpu_reads_a_relative_data_folder_and_logs_online_without_storing_the_key(tmp_path):
    make_users_folder("photos")
    write_images(Path("photos/mine"), {"blue": 20, "red": 20})
    arguments = "data=folder data.root=/data/mine data.size=16 trainer.max_epochs=1"
    with wandb_server(tmp_path) as (environment, server):
        succeed(*make("cpu", arguments, "DATA=./photos"), env=environment)
    (run,) = find_runs(["runs"])
    assert run.results().classes == ["blue", "red"]
    assert server.runs[run.origin().id].summary["score"] == run.results().score
    assert not any(KEY.encode() in content for content in snapshot("runs").values())


def test_cpu_compiles():
    succeed(*make("cpu", "data=digits model.widths=[8] trainer.max_epochs=1 compile=true logger=none"))
    assert [run.finished for run in find_runs(["runs"])] == [True]


def test_gpu_says_in_one_line_that_it_has_no_gpu_and_otherwise_trains():
    refused = process(*make("gpu", "data=digits"))
    assert refused.err.startswith("error: ")
    assert "GPU" in refused.err.splitlines()[0]
    succeed(*make("gpu", "data=digits trainer.max_epochs=1 trainer.accelerator=cpu"))
    assert [run.finished for run in find_runs(["runs"])] == [True]


def test_agent_runs_a_trial(tmp_path):
    with sweep_server(tmp_path, "data=digits", "trainer.max_epochs=2") as (environment, server):
        outcome = succeed(*make("agent", "--count 1 e/p/s"), env=environment)
    (run,) = find_runs(["runs"])
    assert run.config()["loss"]["gamma"] == 1.25
    assert server.runs["trial1"].summary["score"] == run.results().score, outcome.err
    assert not any(KEY.encode() in content for content in snapshot("runs").values())


def test_agent_passes_sigterm_on_to_its_trial(tmp_path):
    with sweep_server(tmp_path, *LONG.split()) as (environment, _):
        _, err = stop_once_it_trains(make("agent", "e/p/s"), env=environment)
    assert "Stopped. To continue" in err
    assert [run.finished for run in find_runs(["runs"])] == [False]
