"""What a W&B server ends up with, after the commands that a run prints."""

import json
import re
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from product import QUICK, ROOT, TAILFOCUS, TRAIN, process, stop_at, succeed
from wandb_server import wandb_server

from tailfocus.runs import Run, find_runs

SMALL = [*QUICK, "logger=wandb", "model.widths=[8]", "trainer.enable_progress_bar=false"]
ONE_RUN = [*SMALL, "trainer.max_epochs=5", "hydra.run.dir=run"]
STOP = "+trainer.callbacks=[{_target_:held.StopOnce,epochs:3}]"  # so epochs 1 and 2 are trained twice
IMPATIENT = [
    sys.executable,
    "-c",
    "from tailfocus import cli; from tailfocus.loggers import wandb_run; wandb_run.UPLOAD_SECONDS = 3; cli.main()",
    "train",
]


@pytest.fixture
def server(tmp_path):
    with wandb_server(tmp_path) as (environment, server):
        server.online = environment | {"PYTHONPATH": str(ROOT / "tests")}
        server.offline = server.online | {"WANDB_MODE": "offline"}
        yield server


def stopped(*command, env):
    outcome = process(*command, env=env)
    assert outcome.status == 143, outcome.err
    return outcome


def sync_as_printed(outcome, server):
    (command,) = re.findall(r"wandb sync .*", outcome.err)
    succeed(sys.executable, "-m", *shlex.split(command), env=server.online)


def assert_whole(server):
    run = Run("run")
    assert list(server.runs) == [run.origin().id]
    received = server.runs[run.origin().id]
    rows = received.history
    assert [row["_step"] for row in rows] == list(range(len(rows)))
    for key in ("train/loss", "val/score"):
        expected = [(row["epoch"], row[key]) for row in run.history()]
        assert [(row["epoch"], row[key]) for row in rows if key in row] == expected
    assert [row["epoch"] for row in rows if "val/recall/7" in row] == [0, 1, 2, 3, 4]
    assert [row["score"] for row in rows if "score" in row] == [run.results().score]
    assert (received.summary["score"], received.summary["epoch"], received.exit_code) == (run.results().score, 4, 0)


@pytest.mark.parametrize(
    ("first", "second", "syncs"),
    [
        ("offline", "offline", "at the end"),
        ("online", "online", "never"),
        pytest.param("offline", "offline", "after each", marks=pytest.mark.slow),
        pytest.param("offline", "online", "at the end", marks=pytest.mark.slow),
        pytest.param("online", "offline", "at the end", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_resumed_run_is_one_history_with_every_epoch_once(server, first, second, syncs):
    outcome = stopped(*TRAIN, *ONE_RUN, STOP, env=getattr(server, first))
    if syncs == "after each":
        sync_as_printed(outcome, server)
    outcome = succeed(*TRAIN, *ONE_RUN, STOP, env=getattr(server, second))
    assert "Resuming after epoch 0." in outcome.err
    if syncs != "never":
        sync_as_printed(outcome, server)
    assert_whole(server)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["offline", "online"])
def test_a_cross_validated_run_that_stops_in_every_fit_is_one_history(server, mode):
    command, fits = [*TRAIN, *ONE_RUN, STOP, "data.folds=2"], ["fold_0/", "fold_1/", ""]
    for _ in fits:
        stopped(*command, env=getattr(server, mode))
    outcome = succeed(*command, env=getattr(server, mode))
    if mode == "offline":
        sync_as_printed(outcome, server)
    (received,) = server.runs.values()
    losses = [(key, row["epoch"]) for row in received.history for key in row if key.endswith("train/loss")]
    assert losses == [(f"{fit}train/loss", epoch) for fit in fits for epoch in range(5)]
    assert [row["score"] for row in received.history if "score" in row] == [Run("run").results().score]
    assert received.summary["val/recall/7"] == Run("run").results().val.per_class.recall[7]


@pytest.mark.parametrize("lines_received", [4, pytest.param(0, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_line_printed_after_a_failed_upload_sends_the_rest(server, lines_received):
    server.history_limit = lines_received
    outcome = succeed(*IMPATIENT, *ONE_RUN, env=server.online)
    assert len(server.runs[Run("run").origin().id].history) == lines_received
    server.history_limit = None
    sync_as_printed(outcome, server)
    assert_whole(server)


@pytest.mark.slow
def test_a_failed_upload_and_then_a_resume_are_one_history(server):
    server.history_limit = 4
    stopped(*IMPATIENT, *ONE_RUN, STOP, env=server.online)
    server.history_limit = None
    assert "wandb sync" not in succeed(*TRAIN, *ONE_RUN, STOP, env=server.online).err
    assert_whole(server)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("online", "online"),
        pytest.param("offline", "offline", marks=pytest.mark.slow),
        pytest.param("offline", "online", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_rows_that_a_kill_loses_are_logged_by_the_next_attempt(server, first, second):
    kill = "+trainer.callbacks=[{_target_:held.StopOnce,epochs:3,kill:true}]"
    assert process(*TRAIN, *ONE_RUN, kill, env=getattr(server, first)).status == -signal.SIGKILL
    succeed(*TRAIN, *ONE_RUN, kill, env=getattr(server, second))
    succeed(sys.executable, "-m", "wandb", "sync", "run/wandb", env=server.online)  # whatever it finds there
    assert_whole(server)


@pytest.mark.slow
def test_each_job_of_a_sweep_is_a_run_of_its_own_whatever_the_environment_says(server):
    succeed(*TRAIN, "-m", *SMALL, "seed=0,1", env=server.online | {"WANDB_RUN_ID": "mine"})
    scores = {run.origin().id: run.results().score for run in find_runs(["runs"])}
    assert len(scores) == 2
    assert {name: run.summary["score"] for name, run in server.runs.items()} == scores


@pytest.mark.parametrize("named_by", ["nobody", "override", pytest.param("variable", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_resume_logs_to_a_folders_entity_only_if_the_user_names_it(server, named_by):
    run = stop_at(9, "run", "model.widths=[8]")
    logger = yaml.safe_load((ROOT / "conf/logger/wandb.yaml").read_text()) | {"entity": "them", "mode": "online"}
    run.config_file.write_text(yaml.safe_dump(run.config() | {"logger": logger}))

    overrides = {"override": ["logger.entity=them"]}.get(named_by, [])
    variables = {"variable": {"WANDB_ENTITY": "them"}}.get(named_by, {})
    outcome = succeed(*TAILFOCUS, "resume", "run", *overrides, env=server.online | variables)
    if named_by == "nobody":
        assert not server.runs
        assert "W&B is offline (the folder names the entity 'them'" in outcome.err
    else:
        assert [received.entity for received in server.runs.values()] == ["them"]


@pytest.mark.slow
def test_the_printed_way_to_resume_keeps_the_users_own_entity(server):
    outcome = stopped(*TRAIN, *ONE_RUN, STOP, "logger.entity=team", env=server.online)
    _, _, arguments = outcome.err.partition("To continue: tailfocus ")
    succeed(*TAILFOCUS, *shlex.split(arguments), env=server.online)
    assert_whole(server)


@pytest.mark.parametrize("switch", ["offline", "disabled"])
@pytest.mark.slow
def test_wandbs_own_switches_are_obeyed(server, switch):
    succeed(sys.executable, "-m", "wandb", switch, env=server.online)
    outcome = succeed(*TRAIN, *ONE_RUN, env=server.online)
    assert not server.runs
    assert Path("run/wandb").exists() == ("W&B is offline. To upload" in outcome.err) == (switch == "offline")


@pytest.mark.slow
def test_the_configs_mode_wins_over_wandbs_switch(server):
    succeed(sys.executable, "-m", "wandb", "offline", env=server.online)
    succeed(*TRAIN, *ONE_RUN, "logger.mode=online", env=server.online)
    assert_whole(server)


@pytest.mark.slow
def test_with_a_thousand_classes_the_server_gets_under_ten_thousand_keys(server):
    labels = np.arange(1000)
    images = np.random.default_rng(0).integers(256, size=(3, 1000, 8, 8), dtype=np.uint8)
    splits = ("train", "val", "test")
    arrays = {f"x_{split}": images[index] for index, split in enumerate(splits)}
    np.savez("a.npz", **arrays, **{f"y_{split}": labels for split in splits})
    succeed(*TRAIN, *SMALL, "data=arrays", "data.root=a.npz", "trainer.max_epochs=1", env=server.online)
    (received,) = server.runs.values()
    keys = {key for row in received.history for key in row}
    assert {"val/recall/999", "test/recall/999"} <= keys
    assert len(keys) < 3100


def make_checkout():
    succeed("git", "init")
    succeed("git", "remote", "add", "origin", "/my-remote")
    succeed("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--allow-empty", "-m", "test")


@pytest.mark.slow
def test_what_is_sent_besides_scores_is_what_the_docs_list(server):
    make_checkout()
    succeed(*TRAIN, *ONE_RUN, env=server.online)
    (received,) = server.runs.values()
    files = {name for name in received.files if not name.startswith("media/table/")}
    assert files == {"config.yaml", "requirements.txt", "wandb-metadata.json", "wandb-summary.json"}
    metadata = json.loads(received.files["wandb-metadata.json"])
    assert {"host", "program", "args", "root", "executable"} <= set(metadata)
    assert metadata["git"]["remote"] == "/my-remote"


@pytest.mark.slow
def test_the_documented_switches_leave_that_out(server):
    switches = dict(re.findall(r"`(WANDB_\w+)=(\w+)`", (ROOT / "docs/wandb.md").read_text()))
    make_checkout()
    succeed(*TRAIN, *ONE_RUN, env=server.online | switches)
    (received,) = server.runs.values()
    assert "requirements.txt" not in received.files
    for private in (sys.executable, "train.py", "my-remote"):
        assert not any(private.encode() in content for content in received.files.values())
