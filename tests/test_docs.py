"""The examples in the docs, and the package as others install it."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from product import ROOT, succeed, tailfocus

from tailfocus.runs import Run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_block(block):
    exec(block, names := {})
    return names


def test_the_examples_of_extending_work_as_written():
    shutil.copytree(ROOT / "conf", "conf")
    shutil.copy(ROOT / "train.py", ".")
    for block in blocks("extending.md", "(?:python|yaml)"):
        Path(block.split()[1]).write_text(block)
    for line in blocks("extending.md", "sh")[0].splitlines():
        outcome = succeed(sys.executable, *shlex.split(line)[1:])
    metrics = Run("runs/mine").metrics()
    assert metrics["test_adjusted"]["balanced_accuracy"] > 0.9
    assert f"{100 * metrics['test']['macro_f1']:.1f}" in outcome.out
    assert "--trust mlp.Mlp" in tailfocus("evaluate", "runs/mine").err


def test_the_examples_of_own_data_work_as_written(photos):
    shutil.copytree(photos, "photos")
    training, *commands = map(shlex.split, blocks("own-data.md", "sh")[0].splitlines())
    for arguments in (
        ["train", *training[2:], "logger=none", "trainer.max_epochs=1"],
        *(each[1:] for each in commands),
    ):
        assert tailfocus(*arguments).status == 0
    exec(blocks("own-data.md", "python")[0], found := {})
    assert len(found["labels"]) == len(Path("predicted.csv").read_text().splitlines()) - 1 == 86


def test_the_examples_of_the_library_work_as_written():
    first, binary, numpy = (run_block(block) for block in blocks("losses.md", "python"))
    assert (first["logits"].grad.shape, binary["logits"].shape, numpy["dx"].shape) == ((8, 10), (8,), (2, 64))


def test_links_between_pages_hold():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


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
