"""A W&B run in the run folder. Each attempt at the run is one part of it, with a folder of its own under wandb/."""

import hashlib
import shlex
from collections.abc import Mapping
from pathlib import Path

UPLOAD_FAILED = "upload-failed"  # an empty file of ours, in the folder of an online part
POSITION_KEYS = ("fold", "epoch")


class Parts:
    """What the attempts so far have logged, and which of their parts the server lacks."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "wandb"
        self._rows_file = self.folder / "logged-rows.txt"
        self._earlier_rows: set[str] = set()
        if self._rows_file.exists():
            self._earlier_rows = set(self._rows_file.read_text("ascii", "replace").split())

    def was_logged_before(self, row: Mapping[str, float], step: int | None) -> bool:
        """Whether an earlier attempt logged this row. A resumed run repeats the epochs since its checkpoint."""
        return _identity(row, step) in self._earlier_rows

    def mark_logged(self, row: Mapping[str, float], step: int | None) -> None:
        """Remember the row for later attempts."""
        with self._rows_file.open("a") as file:
            print(_identity(row, step), file=file)

    def mark_upload_failed(self, part: Path) -> None:
        """Remember that the server lacks the end of this online part."""
        (part / UPLOAD_FAILED).touch()

    def unsent(self) -> list[Path]:
        """The parts that wait for `wandb sync`."""
        offline = list(self.folder.glob("offline-run-*"))
        failed = [file.parent for file in self.folder.glob(f"run-*/{UPLOAD_FAILED}")]
        return [part for part in [*failed, *offline] if not any(part.glob("*.wandb.synced"))]

    def sync_command(self) -> str:
        """The command that uploads all of them. W&B joins them in the order in which they started."""
        parts = sorted(self.unsent())
        words = ["wandb", "sync"]
        if any((part / UPLOAD_FAILED).exists() for part in parts):
            words.append("--include-online")
        return shlex.join([*words, *map(str, parts)])


def _identity(row: Mapping[str, float], step: int | None) -> str:
    """A row is known by its place and its keys. Not by its values: on a GPU a repeated epoch gives other ones."""
    place = [step, *(row.get(key) for key in POSITION_KEYS)]
    return hashlib.sha1(ascii([place, sorted(row)]).encode()).hexdigest()[:16]
