"""Real W&B runs: offline and read back, or against a loopback server."""

import json
import os
import sys
from pathlib import Path

import pytest
import torch
import yaml
from product import QUICK, ROOT, TRAIN, snapshot, succeed, train
from wandb_server import KEY, wandb_server

from tailfocus.metrics.names import class_keys, named_scores, within_wandb_limit
from tailfocus.metrics.results import BLOCKS
from tailfocus.metrics.scores import score
from tailfocus.runs import Run, find_runs

WANDB = [sys.executable, "-m", "wandb"]
LOGGED = [*TRAIN, *QUICK, "logger=wandb"]


def read_back(run, kind):
    (folder,) = run.folder.glob("wandb/offline-run-*")
    records = map(json.loads, succeed(*WANDB, "leet", "inspect", "--json", folder).out.splitlines())
    return [record[kind] for record in records if record["type"] == kind]


def test_three_seeds_are_three_whole_runs_in_one_group():
    outcome = succeed(*LOGGED, "-m", "seed=0,1,2", "hydra.sweep.dir=sweep")
    runs = find_runs(["sweep"])
    assert outcome.err.count("wandb sync") == len({run.origin().id for run in runs}) == 3
    for seed, run in enumerate(runs):
        (header,), metrics = read_back(run, "run"), run.metrics()
        assert (header["run_group"], header["run_id"]) == ("sweep", run.origin().id)
        assert f"seed={seed}" in header["display_name"]
        logged = header["config"]["update"]
        assert logged.items() >= run.config().items()
        assert "${" not in str(logged)

    rows = [record["item"] for record in read_back(run, "history")]
    assert [row["epoch"] for row in rows if "val/recall/7" in row] == [0, 1]
    assert [row["epoch"] for row in rows if "val/score" in row] == [0, 1]
    assert {row["epoch"] for row in rows if "epoch" in row} == {0, 1}
    (final,) = (row for row in rows if "score" in row)
    assert final["score"] == metrics["score"]
    for block in ("test", "test_adjusted"):
        assert [final[f"{block}/recall/{digit}"] for digit in range(10)] == metrics[block]["per_class"]["recall"]

    def table(pattern):
        return json.loads(next(run.folder.glob(f"wandb/offline-run-*/files/media/table/{pattern}")).read_text())["data"]

    assert [row[1] for row in table("class_counts*")] == metrics["train_counts"]
    assert [row[3] for row in table("test/per_class*")] == metrics["test"]["per_class"]["recall"]
    cells = table("test/confusion*")
    assert sum(count for *_, count in cells) == 500
    assert all(metrics["test"]["confusion"][int(true)][int(guess)] == count for true, guess, count in cells)


@pytest.mark.parametrize(("trouble", "reason"), [("no key", "not logged in"), ("bad key", "could not connect")])
@pytest.mark.slow
def test_without_a_login_it_is_offline_with_one_line(tmp_path, trouble, reason):
    with wandb_server(tmp_path, status=401) as (environment, _):
        if trouble == "no key":
            del environment["WANDB_API_KEY"]
        outcome = succeed(*LOGGED, "hydra.run.dir=run", "trainer.enable_progress_bar=false", env=environment)
    (line,) = outcome.err.splitlines()
    assert reason in line
    assert Path(line.partition("wandb sync ")[2]).is_dir()
    assert Run("run").finished


@pytest.mark.slow
def test_a_dead_server_does_not_cost_the_run(tmp_path):
    with wandb_server(tmp_path) as (environment, _):
        pass
    assert "W&B is offline" in succeed(*LOGGED, "hydra.run.dir=run", env=environment).err
    assert Run("run").finished


@pytest.mark.slow
def test_the_real_agent_runs_the_shipped_sweep_file(tmp_path):
    sweep = yaml.safe_load((ROOT / "conf/wandb_sweep.yaml").read_text())
    sweep["command"] += ["data=digits", "trainer.max_epochs=2"]
    values = {"loss.gamma": 1.25, "loss.alpha": 0.5, "optimizer.lr": 5e-05}
    assert set(values) == set(sweep["parameters"])
    arguments = {key: {"value": value} for key, value in values.items()}
    trial = {"type": "run", "run_id": "trial1", "program": str(ROOT / sweep["program"]), "args": arguments}
    with wandb_server(tmp_path, yaml.safe_dump(sweep), [trial]) as (environment, server):
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        outcome = succeed(*WANDB, "agent", "--count", "1", "e/p/s", env=environment)
    (run,) = find_runs(["runs"])
    assert (run.config()["loss"]["gamma"], run.config()["optimizer"]["lr"]) == (1.25, 5e-05)
    assert server.runs["trial1"].summary.get(sweep["metric"]["name"]) == run.metrics()["score"], outcome.err
    assert (run.folder.parent.name, run.config()["logger"]["group"]) == ("sweep_s", "sweep_s")
    assert "could not" not in outcome.err
    assert not any(KEY.encode() in content for content in snapshot(run.folder).values())


def test_wandb_is_imported_only_for_its_logger():
    script = (
        f"import sys; from tailfocus.cli import main; main({['train', *QUICK, 'logger=csv', 'hydra.run.dir=run']}); "
    )
    assert succeed(sys.executable, "-c", script + "print('wandb' in sys.modules)").out.endswith("False\n")
    assert "test_adjusted/recall/9" in Path("run/csv/version_0/metrics.csv").read_text()


def test_a_slash_in_a_class_name_makes_no_section_and_no_clash():
    scores = score(torch.eye(3)[[0, 0]], torch.tensor([0, 1]), [1, 1, 1])
    named = named_scores(scores, ["a/b", "a%2Fb", "c"])
    assert {name: named[name] for name in named if "recall" in name} == {"recall/a%2Fb": 1, "recall/a%252Fb": 0}


def test_classes_that_differ_only_in_case_get_keys_that_differ_in_more():
    assert class_keys(["Dog", "Cat", "cat", "CAT"]) == ["Dog", "%43at", "cat", "%43%41%54"]
    awkward = ["%43at", "Cat", "cat", "a/b", "A/b", "a%2fb", "a%2Fb", "Öl", "öl", "Maße", "masse"]
    assert len({key.casefold() for key in class_keys(awkward)}) == len(awkward)


@pytest.mark.parametrize(("count", "by_class"), [(250, {"precision", "recall", "f1", "support"}), (1000, {"recall"})])
def test_a_run_stays_under_wandbs_ten_thousand_keys(count, by_class):
    scores = score(torch.eye(count), torch.arange(count), [1] * count)
    named = named_scores(scores, [str(label) for label in range(count)])
    row = {f"{block}/{name}": value for block in BLOCKS for name, value in named.items()}
    sent = within_wandb_limit(row | {"val/mine/top2": 1})
    assert {key.split("/")[1] for key in sent if key.endswith("/7")} == by_class
    assert {"test/macro_f1", "val/mine/top2"} <= set(sent)
    assert len(sent) < 10_000


def test_tensorboard_gets_the_scores_of_every_epoch_and_the_results():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train("run", "logger=tensorboard")
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for name in ("train/loss", "val/score"):
        assert [each.value for each in events.Scalars(name)] == pytest.approx([row[name] for row in run.history()])
    assert len(events.Scalars("val/recall/9")) == 2
    assert events.Scalars("score")[0].value == pytest.approx(run.results().score)


def test_a_logger_can_be_added_or_all_turned_off_as_in_lightning():
    train("added", "+trainer.logger={_target_:pytorch_lightning.loggers.CSVLogger,name:mine}")
    assert "val/score" in Path("added/mine/version_0/metrics.csv").read_text()
    train("off", "logger=csv", "+trainer.logger=false")
    assert sorted(path.name for path in Path().glob("*/*") if path.is_dir()) == ["checkpoints", "checkpoints", "mine"]
