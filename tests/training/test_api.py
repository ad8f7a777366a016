"""`tailfocus.train`, and fitting with no folder."""

import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hydra import compose, initialize_config_module
from product import QUICK, assert_same_run, config, succeed, train

import tailfocus
from tailfocus import training
from tailfocus.config.data import load_data
from tailfocus.runs import Run, find_runs
from tailfocus.runs.checkpoints import Checkpoints


def test_it_gives_the_commands_run_any_number_of_times():
    one, other, again = (tailfocus.train(*QUICK, f"loss={loss}") for loss in ("ce", "focal", "ce"))
    assert len({one.folder, other.folder, again.folder}) == 3
    assert_same_run(one, again)
    assert_same_run(other, train("command", "loss=focal"))
    assert one.metrics()["score"] == one.results().score
    assert one.origin().command.endswith("loss=ce")


def test_it_finds_its_named_folder_again():
    first = tailfocus.train(*QUICK, "folder=named")
    assert tailfocus.train(*QUICK, "folder=named").metrics() == first.metrics()
    assert [run.folder.name for run in find_runs(["runs"])] == ["data=digits,trainer.max_epochs=2"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("loss.gamma=-1", "gamma"),
        ("loss=fokal", "loss/fokal"),
        ("loss.gama=1", "gama"),
        ("trainer.devices=0", "devices"),
        ("-m", "in a loop"),
        ("sweep=losses", "in a loop"),
        ("seed=0,1", "seed"),
    ],
)
def test_it_raises_where_the_command_would_exit(override, message):
    with pytest.raises(tailfocus.BadInput, match=message):
        tailfocus.train(*QUICK, override, "hydra.run.dir=run")
    assert not Path("run").exists()


def test_ctrl_c_is_a_keyboard_interrupt_and_the_run_goes_on_later(monkeypatch):
    def interrupt(self, trainer, *_):
        if trainer.global_step == 10:
            signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_train_batch_start", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tailfocus.train(*QUICK, "hydra.run.dir=run")
    assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before
    assert not Run("run").finished
    assert_same_run(tailfocus.train(*QUICK, "hydra.run.dir=run"), train("whole"))


@pytest.mark.slow
def test_a_script_is_left_as_it_was():
    script = f"""
import signal, sys, warnings
import tailfocus
assert not {{"torch", "hydra", "numpy"}} & set(sys.modules)
def state():
    return [signal.getsignal(number) for number in signal.valid_signals()], list(warnings.filters), list(sys.argv)
train = tailfocus.train
before = state()
train(*{QUICK}, "logger=wandb")
assert state() == before, state()
"""
    assert succeed(sys.executable, "-c", script).out == ""


def test_log_levels_and_torchs_flags_are_put_back():
    level = logging.getLogger("pytorch_lightning").level
    tailfocus.train(*QUICK, "+trainer.deterministic=true", "trainer.benchmark=false")
    assert logging.getLogger("pytorch_lightning").level == level
    assert not torch.are_deterministic_algorithms_enabled()


def test_it_works_inside_a_hydra_app_and_in_a_thread():
    with initialize_config_module("tailfocus.conf", version_base="1.3"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(tailfocus.train, *QUICK).result().finished
        assert compose("train", ["seed=3"]).seed == 3


def test_fitting_needs_no_folder(tmp_path):
    settings = config(*QUICK)
    trained = training.train(settings, load_data(settings["data"]).splits)
    assert list(tmp_path.iterdir()) == []
    assert trained.results.test == train("run").results().test
