"""The examples in the docs, and the package as others install it."""

import csv
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import venv
from glob import glob
from pathlib import Path

import numpy as np
import pytest
from product import ROOT, succeed, tailfocus, write_images
from sklearn.metrics import top_k_accuracy_score

from tailfocus.runs import Run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_block(block):
    exec(block, names := {})
    return names


@pytest.mark.slow
def test_the_examples_of_extending_work_as_written():
    shutil.copytree(ROOT / "conf", "conf")
    shutil.copytree(ROOT / "src", "src")
    shutil.copy(ROOT / "train.py", ".")
    for block in blocks("extending.md", "diff"):
        header, anchor, *added = block.splitlines(keepends=True)
        file = Path(header.split()[1])
        assert file.read_text().count(anchor[1:]) == 1
        file.write_text(file.read_text().replace(anchor[1:], "".join(line[1:] for line in (anchor, *added))))
    Path("src/tailfocus/conf").symlink_to(ROOT / "conf")  # as installed, without the YAML files below
    for block in blocks("extending.md", "(?:python|yaml)"):
        Path(block.split()[1]).write_text(block)
    edited = os.environ | {"PYTHONPATH": "src"}
    commands = [shlex.split(line)[1:] for line in blocks("extending.md", "sh")[0].splitlines()]
    stock, _, outcome = (succeed(sys.executable, *command, env=edited) for command in commands)

    run = Run("runs/stock")
    assert stock.out.count("weakest: val/recall/") == 15
    assert all(row["train/penalty"] > 0 and row["val/top2"] >= row["val/balanced_accuracy"] for row in run.history())
    saved = np.load(run.predictions_file)
    assert run.results().added == {"top2": pytest.approx(top_k_accuracy_score(saved["labels"], saved["logits"]))}
    assert "top2" in stock.out

    metrics = Run("runs/mine").metrics()
    assert metrics["test_adjusted"]["balanced_accuracy"] > 0.9
    assert f"{100 * metrics['test']['macro_f1']:.1f}" in outcome.out
    assert "--trust mlp.Mlp" in tailfocus("evaluate", "runs/mine").err


def test_the_examples_of_after_training_work_as_written(photos):
    shutil.copytree(photos, "photos")
    training, *commands = map(shlex.split, blocks("after-training.md", "sh")[0].splitlines())
    for arguments in (
        ["train", *training[2:], "logger=none", "trainer.max_epochs=1"],
        *(each[1:] for each in commands),
    ):
        assert tailfocus(*arguments).status == 0
    exec(blocks("after-training.md", "python")[0], found := {})
    assert len(found["labels"]) == len(Path("predicted.csv").read_text().splitlines()) - 1 == 86


WITHOUT_A_DOWNLOAD = "data.folds=2 data.test_fraction=0 data.size=8 model.widths=[8] trainer.max_epochs=1"


@pytest.mark.parametrize(
    "recipe", [WITHOUT_A_DOWNLOAD, pytest.param("experiment=probe", marks=[pytest.mark.slow, pytest.mark.hub])]
)
def test_the_story_of_own_data_works_as_written(recipe):
    write_images(Path("tiles"), {"MT_Free/Imgs": 40, "MT_Crack/Imgs": 24})
    Path("classify.py").write_text(blocks("deploying.md", "python")[0])
    for command in blocks("own-data.md", "sh"):
        program, script, *arguments = shlex.split(command.replace("experiment=probe", recipe))
        if script == "classify.py":
            for path in arguments[1:]:
                shutil.copy(Path(path).with_name("1.jpg"), path)
            answers = [json.loads(line) for line in succeed(sys.executable, script, *arguments).out.splitlines()]
            continue
        if program == "python":
            outcome = tailfocus("train", *arguments, "logger=none")
        else:
            outcome = tailfocus(script, *(path for word in arguments for path in glob(word) or [word]))
        assert outcome.status == 0, outcome.err
    rows = {row["path"]: row for row in csv.DictReader(Path("cracks.csv").read_text().splitlines())}
    assert json.loads(rows[answers[-1]["path"]]["candidates"]) == answers[-1]["candidates"]


def test_the_example_of_folds_works_as_written(photos):
    shutil.copytree(photos / "train", "photos")
    overrides = shlex.split(blocks("scores.md", "sh")[0])[2:]
    assert tailfocus("train", *overrides, "logger=none", "trainer.max_epochs=1", "data.size=8").status == 0
    assert Run("runs/folds").results().val.per_class.support == [40, 20, 8]


def test_the_examples_of_the_library_work_as_written():
    first, binary, numpy = (run_block(block) for block in blocks("losses.md", "python"))
    assert (first["logits"].grad.shape, binary["logits"].shape, numpy["dx"].shape) == ((8, 10), (8,), (2, 64))


def test_the_examples_in_python_work_as_written(capsys):
    found = run_block("\n".join(blocks("lightning.md", "python")))
    assert found["scores"]["test/balanced_accuracy"] > 0.8
    assert found["loaded"].network[1].weight.equal(found["classifier"].network[1].weight)
    run = run_block(blocks("training.md", "python")[0])["run"]
    assert f"{run.folder} {run.results().score}" in capsys.readouterr().out


def test_links_between_pages_hold():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or f"#-{anchor}\n" in target.read_text().lower().replace("`", "").replace(" ", "-")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_trains(source, tmp_path):
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, f"project/{name}", ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "project")
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        succeed(*pip, "wheel", "--no-deps", "./project")
        requirement = next(tmp_path.glob("*.whl"))
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
            succeed("git", *command.split(), cwd="project")
        requirement = f"git+{(tmp_path / 'project').as_uri()}"
    venv.create("env")
    succeed(*pip, "--python", "env/bin/python", "install", "--no-deps", requirement)
    shutil.rmtree("project")
    # The dependencies are borrowed. PYTHONPATH reads no .pth file, so the editable install isn't.
    borrowed = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    assert str(tmp_path) in succeed("env/bin/python", "-c", "import tailfocus; print(tailfocus)", env=borrowed).out
    succeed("env/bin/tailfocus", "train", "data=digits", "hydra.run.dir=run", env=borrowed)
    assert Run("run").metrics()["score"] > 0.9
