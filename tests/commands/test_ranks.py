"""Two gloo ranks on this machine."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from product import QUICK, ROOT, TAILFOCUS, TRAIN, assert_same_run, process, succeed, train

from tailfocus.runs import Run, find_runs

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "MASTER_ADDR": "127.0.0.1"}
LOOPBACK["PYTHONPATH"] = str(ROOT / "tests")
TWO = [*QUICK, "trainer.devices=2"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
def test_two_ranks_make_one_run_and_count_every_image_once(tmp_path):
    rng, sizes = np.random.default_rng(0), {"train": 40, "val": 1, "test": 7}  # one rank has nothing to validate
    images = {f"x_{split}": rng.integers(256, size=(size, 8, 8), dtype=np.uint8) for split, size in sizes.items()}
    np.savez("a.npz", **images, **{f"y_{split}": np.arange(size) % 2 for split, size in sizes.items()})
    overrides = "data=arrays", "data.root=a.npz", "+trainer.callbacks=[{_target_:same_on_all_ranks.Check}]"
    outcome = succeed(*TAILFOCUS, "train", *TWO, *overrides, "logger=wandb", env=LOOPBACK)
    (folder,) = tmp_path.glob("runs/*")
    assert [sum(Run(folder).metrics()[split]["per_class"]["support"]) for split in ("val", "test")] == [1, 7]
    assert len([*folder.glob("wandb/offline*")]) == outcome.out.count("Run folder") == 1


@pytest.mark.slow
def test_two_ranks_stop_together_and_resume_exactly():
    command, run = [*TRAIN, *TWO, "sampling=balanced", "mixing=both", "trainer.max_epochs=20"], Run("stopped")
    with subprocess.Popen([*command, "hydra.run.dir=stopped"], env=LOOPBACK) as parent:
        while not run.last_checkpoint.exists():
            assert parent.poll() is None
            time.sleep(0.01)
        children = psutil.Process(parent.pid).children()
        parent.send_signal(signal.SIGTERM)
        assert parent.wait(30) == 143
    psutil.wait_procs(children, 10)
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    succeed(*TAILFOCUS, "resume", "stopped", env=LOOPBACK)
    succeed(*command, "hydra.run.dir=whole", env=LOOPBACK)
    assert_same_run(run, Run("whole"))
    assert run.metrics()["score"] == run.history()[run.metrics()["selected_epoch"]]["val/score"] > 0.85


@pytest.mark.slow
def test_gradients_are_averaged_over_ranks(tmp_path):
    # Four copies of two images: each rank's half of the one batch is like the whole.
    images = np.random.default_rng(0).integers(256, size=(2, 8, 8), dtype=np.uint8).repeat(4, 0)
    np.savez("a.npz", x_train=images, y_train=np.arange(2).repeat(4), x_test=images[:1], y_test=np.zeros(1, int))
    overrides = ["data=arrays", "data.root=a.npz", "data.val_fraction=0", "augment=none", "trainer.precision=32"]
    succeed(*TRAIN, *TWO, *overrides, "hydra.run.dir=two", env=LOOPBACK)
    losses = [[row["train/loss"] for row in run.history()] for run in (Run("two"), train("one", *overrides))]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_share_one_folder(tmp_path, launcher):
    port, nodes = free_port(), []
    for rank in (0, 1):
        command, environment = [*TRAIN, *QUICK, "trainer.num_nodes=2"], LOOPBACK
        if launcher == "torchrun":
            flags = f"--nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}".split()
            command[1:1] = ["-m", "torch.distributed.run", *flags]
        else:
            slurm = {
                "NTASKS": 2,
                "NTASKS_PER_NODE": 1,
                "JOB_NAME": "a",
                "JOB_ID": 1,
                "LOCALID": 0,
                "PROCID": rank,
                "NODEID": rank,
            }
            environment = (
                LOOPBACK | {f"SLURM_{key}": str(value) for key, value in slurm.items()} | {"MASTER_PORT": str(port)}
            )
        nodes.append(subprocess.Popen(command, env=environment))
    assert [node.wait(120) for node in nodes] == [0, 0]
    assert len([*tmp_path.glob("runs/*")]) == 1
    assert sum(find_runs(["runs"])[0].metrics()["val"]["per_class"]["support"]) == 120


def test_a_sweep_over_several_devices_is_refused_with_the_way_that_works():
    outcome = process(sys.executable, *TRAIN[1:], "-m", *TWO, "seed=0,1")
    assert outcome.status == 1
    assert "launcher=slurm" in outcome.err
