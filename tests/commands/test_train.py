"""The command line: what it prints, what it writes and what it refuses."""

import json
import os
import shlex
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hypothesis import given
from hypothesis import strategies as st
from product import QUICK, TRAIN, assert_same_run, attempt, process, succeed, swap, tailfocus, train, write_images
from sklearn.metrics import balanced_accuracy_score

from tailfocus.config.overrides import job_name, quoted
from tailfocus.runs import Run


def test_a_run_prints_its_table_and_folder_and_no_noise(tmp_path):
    outcome = succeed(*TRAIN, *QUICK)
    (folder,) = tmp_path.glob("runs/*")
    assert [line.split(",")[0] for line in outcome.err.splitlines()] == ["1/2 epochs", "2/2 epochs"]
    recall = Run(folder).metrics()["test"]["per_class"]["recall"][9]
    assert f"{100 * recall:.1f}" == next(line for line in outcome.out.splitlines() if line[:2] == "9 ").split()[4]
    assert outcome.out.endswith(f"Run folder: {folder}\n")


def test_the_run_folder_has_its_documented_files(digits_run):
    names = {str(file.relative_to(digits_run.folder)) for file in digits_run.folder.rglob("*")}
    fixed = {"config.yaml", "history.csv", "report.html", "checkpoints/last.ckpt", "checkpoints/best.ckpt"}
    assert names >= fixed
    metrics = json.loads((digits_run.folder / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert (metrics["format"], metrics["train_counts"][::9], len(digits_run.history())) == (2, [112, 12], 4)
    assert "${" not in digits_run.config_file.read_text()
    saved = np.load(digits_run.folder / "predictions.npz")
    shift = metrics["correction"]["tau"] * np.log(metrics["train_counts"])
    for block, logits in (("test", saved["logits"]), ("test_adjusted", saved["logits"] - shift)):
        expected = balanced_accuracy_score(saved["labels"], logits.argmax(1))
        assert metrics[block]["balanced_accuracy"] == pytest.approx(expected)


def test_the_recorded_command_reproduces_the_run(digits_run):
    assert_same_run(digits_run, train("again", *shlex.split(digits_run.origin().command)[2:]))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("loss.gamma=-1", "gamma must be a finite number of at least 0, not -1"),
        ("loss.gamma=two", "loss.gamma must be a number, not 'two'"),
        ("+loss.gama=1", "gama"),
        ("loss.reduction=none", "no single number"),
        ("data.imbalance=0.01", "did you mean 100?"),
        ("data.imbalance=1000", "cuts class '7' to nothing"),
        ("data.val_fraction=1", "val_fraction"),
        ("data.batch_size=0", "batch_size"),
        ("data.size=100000", "data.size"),
        ("data=arrays", "data.root"),
        ("data=arrays data.root=absent.npz", "absent.npz"),
        ("data=folder data.root=absent", "no folder"),
        ("trainer.max_epochs=0", "max_epochs"),
        ("trainer.precision=8", "precision"),
        ("trainer.devices=0", "devices"),
        ("trainer.strategy=ddp_spawn", "auto or ddp"),
        ("+trainer.accumulate_grad_batches=0", "at least 1"),
        ("+trainer.gradient_clip_algorithm=value", "without trainer.gradient_clip_val"),
        ("+trainer.limit_test_batches=1", "scored whole"),
        ("+trainer.no_such_thing=1", "no_such_thing"),
        ("+ckpt_path=last.ckpt", "tailfocus resume"),
        ("+no_such_key=/no/such/run", "nothing reads no_such_key"),
        ("model.widths=8", "a list such as [8]"),
        ("loss.alpha=[1,2]", "weight"),
        ("loss._target_=no.such.Loss", "no.such.Loss"),
        ("schedule.warmup=5", "fraction of training"),
        ("optimizer.momentum=0", "momentum"),
        ("callbacks=early_stopping data.val_fraction=0", "no validation data"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=test/nll", "chooses nothing"),
        ("+trainer.callbacks=[{_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.1}]", "=ema"),
        ("optimizer.lr=-1", "lr must be above 0"),
        ("seed=-1", "seed"),
        ("seed=null", "seed"),
        ("correction.tau=-1", "tau"),
        ("data.size=[16]", "[height,width]"),
        ("data.folds=1", "at least 2"),
        ("data.val_fraction=0 data.drop_classes=[x]", "names x"),
        ("data.folds=3 callbacks=early_stopping", "last epoch"),
        ("data.folds=3 +trainer.max_time={minutes:1}", "under data.folds"),
        ("sampling.q=2", "q must be"),
        ("weighting=deferred weighting.start=160", "fraction of training"),
        ("weighting=inverse sampling=balanced", "use one of the two"),
        ("model=timm model.name=resnet0", "not a timm model"),
        ("model=timm model.freeze=true model.pretrained=false", "random weights"),
        ("trainer.accelerator=gpu", "trainer.accelerator=cpu"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(overrides, message):
    outcome = attempt("run", *overrides.split())
    assert outcome.status == 1
    (line,) = outcome.err.splitlines()
    assert message in line
    assert not Path("run").exists()


def test_hydra_full_error_shows_the_traceback(monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    assert "Traceback" in attempt("run", "loss.gamma=-1").err


@pytest.mark.parametrize("name", ["FailsAtOnce", "FailsLater"])
def test_an_error_in_the_users_own_code_keeps_its_traceback(name):
    outcome = attempt("run", *swap("loss", f"own_parts.{name}"))
    assert outcome.status == 1
    assert all(text in outcome.err for text in ("Traceback", "own_parts.py", "ValueError: a slip of my own"))


def test_an_error_as_the_users_module_loads_keeps_its_traceback(tmp_path, monkeypatch):
    Path("my_loss.py").write_text("import math\nmath.sqrt(-1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert 'my_loss.py", line 2' in attempt("run", "loss._target_=my_loss.Loss").err


def test_a_module_that_only_python_m_would_find_is_pointed_out():
    Path("beside.py").touch()
    assert "python -m tailfocus" in attempt("run", "loss._target_=beside.Loss").err


def test_a_key_that_the_config_interpolates_counts_as_read():
    assert train("run", "+strength=3", "loss.gamma=${strength}").config()["loss"]["gamma"] == 3
    assert tailfocus("train", *QUICK, "+name=mine", "hydra.run.dir=runs/${name}").status == 0
    assert Run("runs/mine").finished


def test_a_run_names_its_device_and_precision_and_records_them():
    outcome = attempt("run", "trainer.precision=32")
    assert "cpu in 32-true" in outcome.err.splitlines()[0]
    assert "Trained on cpu, in 32-true." in outcome.out
    assert Run("run").metrics().items() >= {"device": "cpu", "precision": "32-true"}.items()


def test_torchs_warning_of_an_old_driver_shows(monkeypatch):
    def is_available():
        warnings.warn_explicit("The NVIDIA driver is too old", UserWarning, "__init__.py", 1, module="torch.cuda")
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    with pytest.warns(UserWarning, match="driver is too old"):
        assert attempt("run", "trainer.accelerator=auto").status == 0


def test_divergence_stops_the_run_and_names_the_epoch():
    outcome = attempt("run", "optimizer.lr=1e30")
    assert (outcome.status, Run("run").finished) == (1, False)
    assert "NaN or infinite in epoch 0" in outcome.err


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["train", "los=ce"], ["train", "loss=fokal"]])
def test_help_and_typing_slips_do_not_import_torch(arguments):
    outcome = process(sys.executable, "-X", "importtime", "-m", "tailfocus", *arguments)
    assert outcome.status == ("--help" not in arguments)
    assert " torch\n" not in outcome.err
    assert "Traceback" not in outcome.err


def test_a_shadowed_option_is_refused(tmp_path):
    (tmp_path / "mine/loss").mkdir(parents=True)
    (tmp_path / "mine/loss/focal.yaml").write_text("gamma: 9")
    assert "rename it" in tailfocus("train", "--config-dir", "mine", *QUICK).err


def test_paths_need_no_quoting_for_hydra(tmp_path):
    write_images(tmp_path / "café (2), new", {"a": 6, "b": 6})
    run = train("résultat [1]", "data=folder", "data.root=café (2), new", "data.size=8")
    assert run.config()["data"]["root"] == os.path.abspath("café (2), new")


@given(st.text("aé \\'\"()[]=7/", min_size=1).filter(lambda text: text[0] not in "'\""))
def test_a_quoted_path_reaches_hydra_as_typed(path):
    assert OverridesParser.create().parse_override(quoted(f"data.root={path}")).value() == path


@pytest.mark.parametrize(
    ("override", "value"),
    [
        (r"data.group_pattern=(p\d{1,3})_", r"(p\d{1,3})_"),
        ("data.group_pattern=[a-z]", "[a-z]"),
        ("data.include=!*_mask*", "!*_mask*"),
        ("data.include=[ab]*.jpg", "[ab]*.jpg"),
        ("data.include=[*.jpg, !é*]", ["*.jpg", "!é*"]),
        ("data.drop_classes=[Not sure,007,1.0]", ["Not sure", "007", "1.0"]),
        ("data.drop_classes=['a,b']", ["a,b"]),
        ("data.drop_classes=[men's,café]", ["men's", "café"]),
        ("data.path_column=0", 0),
        ("data.label_column=007", "007"),
        ("data.label_column=[1,2]", [1, 2]),
    ],
)
def test_patterns_lists_and_columns_reach_hydra_as_typed(override, value):
    assert OverridesParser.create().parse_override(quoted(override)).value() == value


@pytest.mark.parametrize(
    ("override", "values"),
    [
        (r"data.group_pattern=null,(p\d{1,3})_|$", [None, r"(p\d{1,3})_|$"]),
        ("data.drop_classes=[café],[a b,c],[]", [["café"], ["a b", "c"], []]),
        ("data.include=!*_1.png,*.jpg", ["!*_1.png", "*.jpg"]),
        ("data.root=photos,café", ["photos", "café"]),
    ],
)
def test_they_can_be_swept(override, values):
    parsed = OverridesParser.create().parse_override(quoted(override))
    assert list(parsed.sweep_iterator(transformer=Override._convert_value)) == values


def test_job_names_are_readable_and_distinct():
    assert job_name(["seed=1", "loss=ce", "trainer.accelerator=gpu", "logger=csv"]) == "loss=ce,seed=1"
    alike = [
        ["data.root=a/x"],
        ["data.root=b/x"],
        ["loss.gamma=0.1234567"],
        ["loss.gamma=0.1234568"],
        ["a=" + "b" * 300],
    ]
    names = {job_name(overrides) for overrides in alike}
    assert len(names) == len(alike)
    assert all("/" not in name and len(name) < 120 for name in names)
