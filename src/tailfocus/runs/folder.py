"""The run folder, format 1. This is the only code that knows its files."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from filelock import FileLock, Timeout

from tailfocus import atomic
from tailfocus.config.settings import Config, differences

FORMAT = 1
CONFUSION = re.compile(rb', "confusion": \[[^}]*(?=})')  # the last entry of its block
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")  # a plain signed number is no formula


class Refused(ValueError):
    """The folder belongs to another run, and was left as it is."""


class Job(NamedTuple):
    """What started a run."""

    command: str
    sweep: Path | None = None


class Run:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.config_file = self.folder / "config.yaml"
        self.origin_file = self.folder / "run.json"
        self.split_file = self.folder / "split.csv"
        self.history_file = self.folder / "history.csv"
        self.last_checkpoint = self.folder / "checkpoints" / "last.ckpt"
        self.best_checkpoint = self.folder / "checkpoints" / "best.ckpt"
        self.predictions_file = self.folder / "predictions.npz"
        self.report_file = self.folder / "report.html"
        self.metrics_file = self.folder / "metrics.json"
        self.error_file = self.folder / "error.txt"
        self.lock_file = self.folder / ".lock"

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        run = cls(folder)
        if not run.started:
            raise ValueError(f"{run.folder} is not a run folder: it has no {run.config_file.name}")
        return run

    @property
    def started(self) -> bool:
        return self.config_file.exists()

    @property
    def finished(self) -> bool:
        return self.metrics_file.exists()

    def config(self) -> Config:
        # Plain YAML: OmegaConf would run the ${...} in a stranger's file.
        return _read(self.config_file, lambda text: yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))

    def origin(self) -> dict[str, Any]:
        """The command, the W&B id and the data's fingerprint."""
        return _versioned(self.origin_file)

    def metrics(self, confusion: bool = True) -> dict[str, Any]:
        if not self.finished:
            raise ValueError(f"the run has not finished; continue it with: tailfocus resume {self.folder}")
        # With 1,000 classes the matrices are 99% of the file, and cutting them out beats parsing them.
        return _versioned(self.metrics_file, bytes if confusion else lambda text: CONFUSION.sub(b"", text))

    def history(self) -> list[dict[str, float | None]]:
        rows = csv.DictReader(self.history_file.read_text().splitlines())
        return [{key: json.loads(value or "null") for key, value in row.items()} for row in rows]

    def seen_digests(self) -> list[int]:
        """Of the images that the run trained or validated on."""
        with self.split_file.open(encoding="utf-8", errors="replace", newline="") as file:
            return [int(row["digest"], 16) for row in csv.DictReader(file) if row["split"] != "test"]

    def error(self) -> str | None:
        return self.error_file.read_text("utf-8", "replace") if self.error_file.exists() else None

    def check_output(self, out: Path, suffix: str) -> None:
        """A command's `--out` must not replace a file of the run, its labels, or an image given by a slip."""
        if out.suffix.lower() != suffix:
            raise ValueError(f"--out must end in {suffix}, not {out.name}")
        labels = Path(self.config()["data"].get("root") or self.folder)
        if out.resolve() in [path.resolve() for path in (*vars(self).values(), labels)]:
            raise ValueError(f"{out} is one of the run's own files; choose another name")

    def check_belongs_to(self, config: Config) -> None:
        if self.started:
            if changed := differences(self.config(), config):
                raise Refused(f"{self.folder} holds a run with other settings ({'; '.join(changed)}); use a new folder")
        elif not self.origin_file.exists():
            ours = (self.split_file, self.history_file, self.predictions_file, self.report_file, self.metrics_file)
            if taken := [file for file in (*ours, self.last_checkpoint, self.best_checkpoint) if file.exists()]:
                raise Refused(f"{taken[0]} would be overwritten, and is not from a run; use a new folder")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees it when the process dies, so it is never stale."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.lock_file).acquire(blocking=False)
        except Timeout:
            raise Refused(f"another process is writing to {self.folder}; wait for it, or use a new folder") from None
        with held:
            if self.started:
                atomic.remove_partials(self.folder)
                atomic.remove_partials(self.last_checkpoint.parent)
            yield

    def start(self, config: Config, origin: dict[str, Any], split: Iterable[Iterable[Any]]) -> None:
        atomic.write(self.origin_file, json.dumps({"format": FORMAT, **origin}, indent=1))
        write_csv(self.split_file, [("image", "label", "split", "digest"), *split])
        atomic.write(self.config_file, yaml.safe_dump(config, sort_keys=False))

    def write_history(self, rows: list[dict[str, Any]]) -> None:
        write_csv(self.history_file, [rows[0], *(row.values() for row in rows)])

    def finish(self, metrics: Mapping[str, Any], logits: np.ndarray, labels: np.ndarray, report: str) -> None:
        with atomic.writing(self.predictions_file) as file:
            np.savez(file, logits=logits, labels=labels)
        atomic.write(self.report_file, report)
        atomic.write(self.metrics_file, json.dumps({"format": FORMAT, **metrics}, allow_nan=False))

    def remove_if_unused(self) -> None:
        """Hydra makes the folder before anything is checked."""
        with suppress(OSError):
            if os.listdir(self.folder) == [self.lock_file.name]:
                with FileLock(self.lock_file).acquire(blocking=False):
                    self.lock_file.unlink()
            self.folder.rmdir()


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Every run at or below the folders, once, whether finished, failed or under way."""
    found = {}
    for folder in folders:
        if not Path(folder).is_dir():
            raise ValueError(f"there is no folder {folder}")
        for path, children, files in os.walk(folder):
            run = Run(path)
            if run.error_file.name in files or {run.origin_file.name, run.config_file.name} <= set(files):
                found[run.folder.resolve()] = run
                children[:] = set(children) - {"wandb", "checkpoints"}
    return [found[folder] for folder in sorted(found)]


def write_csv(target: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Streams the rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with atomic.writing(target) as file:
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="", write_through=True)
        try:
            csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
        finally:
            text.detach()


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _read(file: Path, parse: Any) -> dict[str, Any]:
    try:
        return dict(parse(file.read_bytes()))
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise ValueError(f"{file} is damaged") from error


def _versioned(file: Path, trim: Callable[[bytes], bytes] = bytes) -> dict[str, Any]:
    content = _read(file, lambda text: json.loads(trim(text)))
    if content.get("format") != FORMAT:
        raise ValueError(f"{file} has format {content.get('format')}, and this version reads {FORMAT}; upgrade it")
    return content
