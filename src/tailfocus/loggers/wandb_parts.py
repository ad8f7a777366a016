"""A W&B run in the run folder. Each attempt at the run is one part of it, with a folder of its own under wandb/.

W&B sends and writes its rows in batches, from a process of its own. SIGKILL, or Slurm's SIGTERM, ends that process with
rows still in its memory. So each part keeps a journal, from which the next attempt logs what was lost.
"""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    """One logged row, in a journal."""

    row: dict[str, float]  # without any images or tables
    step: int | None  # Lightning's


def place_of(row: Mapping[str, Any], step: int | None) -> tuple[Any, ...]:
    """What tells a row from the others of a run. Not its values: on a GPU a repeated epoch gives other ones."""
    numbers = numbers_of(row)
    return step, numbers.get("epoch"), hash(frozenset(numbers))


def numbers_of(row: Mapping[str, Any]) -> dict[str, float]:
    """The part of a row that a journal can hold."""
    return {key: value for key, value in row.items() if isinstance(value, int | float)}


class Part:
    """The folder of one attempt, such as wandb/offline-run-20260131_120000-ID."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._journal = folder / "journal.jsonl"
        self._open_mark = folder / "unfinished"

    @property
    def is_offline(self) -> bool:
        return self.folder.name.startswith("offline-")

    @property
    def started(self) -> str:
        """A time that sorts."""
        return self.folder.name.removeprefix("offline-")

    @property
    def is_unfinished(self) -> bool:
        """Whether W&B has yet to confirm that it has sent, or offline written, every row."""
        return self._open_mark.exists()

    @property
    def is_unsent(self) -> bool:
        """Whether it waits for `wandb sync`."""
        has_data = any(self.folder.glob("*.wandb"))
        is_synced = any(self.folder.glob("*.wandb.synced"))
        return has_data and not is_synced and (self.is_offline or self.is_unfinished)

    @property
    def first_step(self) -> int | None:
        """How many rows the server had as this part began. None offline. `wandb.Run.step` says 0 after a resume too."""
        for file in self.folder.glob("*.wandb.syncstate"):
            with suppress(ValueError, KeyError):
                return int(json.loads(file.read_bytes())["starting_step"])
        return None

    def lost_entries(self, successor: "Part") -> list[Entry] | None:
        """What the `successor` of this unfinished part must log to take its place. None if there is no telling."""
        if self.is_offline:
            return self.entries()  # all of them, since its file may end anywhere
        if self.first_step is None or successor.first_step is None:
            return None
        received = max(0, successor.first_step - self.first_step)
        return self.entries()[received:]

    def begin(self) -> None:
        """Mark it as unfinished."""
        self._open_mark.touch()

    def finish(self) -> None:
        """Take that mark away."""
        self._open_mark.unlink()

    def retire(self) -> None:
        """Hide it from `wandb sync`, once a later part has logged its rows again."""
        for file in self.folder.glob("*.wandb"):
            file.rename(file.with_suffix(".replaced"))

    def record(self, entry: Entry) -> None:
        """Add to the journal."""
        with self._journal.open("a") as file:
            print(json.dumps(asdict(entry)), file=file)

    def entries(self) -> list[Entry]:
        """The journal."""
        if not self._journal.exists():
            return []
        entries = []
        for line in self._journal.read_bytes().splitlines():
            with suppress(ValueError):  # a kill may tear the last line
                entries.append(Entry(**json.loads(line)))
        return entries


def parts_of(run_folder: Path) -> list[Part]:
    """In the order in which they started."""
    parts = [Part(folder) for folder in run_folder.glob("wandb/*run-*")]
    return sorted(parts, key=lambda part: part.started)


def sync_command(run_folder: Path, current: Part) -> str:
    """The command that uploads the `current` part, after whichever earlier ones the server lacks."""
    earlier = [part for part in parts_of(run_folder) if part.is_unsent and part.folder != current.folder]
    parts = [*earlier, current]
    words = ["wandb", "sync"]
    if not all(part.is_offline for part in parts):
        words.append("--include-online")
    return shlex.join([*words, *(str(part.folder) for part in parts)])
