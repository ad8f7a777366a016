"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from tailfocus import atomic

STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")
SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write_csv(target: Path, rows: Iterable[Iterable[object]]) -> None:
    """Streams the rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with atomic.writing(target) as file:
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="", write_through=True)
        try:
            writer = csv.writer(text)
            for row in rows:
                writer.writerow([_inert(cell) for cell in row])
        finally:
            text.detach()  # or it would close the file before it is renamed


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(STARTS_A_FORMULA) and not SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def as_written(cell: str) -> str:
    """Undo the apostrophe that `write_csv` may have put in front."""
    text = cell.removeprefix("'")
    return text if _inert(text) == cell else cell
