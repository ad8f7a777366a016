"""Dispatch. A command's module is imported only when it runs, so `--help` is quick."""

import argparse
import atexit
import gc
import sys
from importlib import import_module
from pathlib import Path

from tailfocus.errors import describe, exit_on_signals


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("tailfocus", description="Image classification with rare classes.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("train", help="train a run, or with -m a sweep; takes Hydra overrides")

    def on_run(name: str, about: str, overrides: str = "", out: str = "", raw: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        command.add_argument("run", type=Path, metavar="RUN", help="a run folder")
        if overrides:
            command.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=overrides)
        if out:
            command.add_argument("--out", type=Path, required=True, metavar=out)
        if raw:
            command.add_argument("--raw", action="store_true", help="leave the prior correction and temperature off")
        command.add_argument(
            "--trust", action="append", default=[], metavar="CLASS", help="let the run import this class of yours"
        )
        return command

    on_run("resume", "continue an unfinished run", "hardware settings, or data.root if the data has moved")
    evaluate = on_run(
        "evaluate", "score a run on its test split, or on other data", "such as data=folder data.root=DIR"
    )
    evaluate.add_argument("--out", type=Path, metavar="FILE.json", help="also write the scores")
    predict = on_run("predict", "label image files", out="FILE.csv", raw=True)
    predict.add_argument("paths", nargs="+", metavar="PATH", help="files or folders")
    on_run("rebalance", "fit a new head on class-balanced batches", "data.root if the data has moved", "NEW_RUN")
    on_run("export", "write the model as ONNX or torch.export", out="FILE.onnx|FILE.pt2", raw=True)

    compare = commands.add_parser("compare", help="rank the runs below some folders")
    compare.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    compare.add_argument("--out", type=Path, metavar="DIR", help="write compare.csv, compare.md and compare.html here")
    compare.add_argument("--baseline", metavar="SETTINGS", help="such as loss=focal,loss.gamma=2; by default loss=ce")
    return top


def main(arguments: list[str] | None = None, conf: str = "pkg://tailfocus.conf") -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    exit_on_signals()
    # Importing torch makes a million objects that never die. Searching them for garbage costs a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        if arguments[:1] == ["train"]:
            import_module("tailfocus.commands.train").main(arguments[1:], conf)
        else:
            options = vars(_parse(arguments))
            import_module(f"tailfocus.commands.{options.pop('command')}").main(**options)
    except Exception as error:
        sys.exit(describe(error))


def _parse(arguments: list[str]) -> argparse.Namespace:
    top = parser()
    options, rest = top.parse_known_args(arguments)
    # argparse closes a list of positionals at the first flag.
    more = getattr(options, "overrides", getattr(options, "paths", getattr(options, "folders", None)))
    if rest and (more is None or any(each.startswith("-") for each in rest)):
        top.error(f"unrecognised arguments: {' '.join(rest)}")
    if more is not None:
        more += rest
    return options
