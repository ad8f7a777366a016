"""The cells of a CSV file, as people and spreadsheets save it."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tailfocus.data.sets import listed
from tailfocus.errors import BadInput, file_errors

HEADER_WITHIN = 50  # rows
SEPARATORS = ",;\t| "


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """Column names as typed, and rows with one stripped cell for each."""

    file: Path
    header: list[str]
    rows: list[Row]

    def find(self, name: str | int) -> int | None:
        """The position of a column, whatever its letter case."""
        positions = [position for position, each in enumerate(self.header) if _folded(each) == _folded(name)]
        if len(positions) > 1:
            raise BadInput(f"{self.file} has two columns named {name!r}; rename one")
        return positions[0] if positions else None

    def position(self, name: str | int, setting: str) -> int:
        """As `find`, for a column that `setting` asks for."""
        position = self.find(name)
        if position is None:
            raise BadInput(f"{self.file} has no column {name!r}; set {setting} to one of {listed(self.header)}")
        return position

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows]

    def refusal(self, row: Row, problem: str) -> BadInput:
        return BadInput(f"{self.file}, line {row.line}: {problem}")


def with_header(file: Path, path_column: str) -> Sheet:
    """The rows below the first one that has a cell `path_column` and another."""
    with _reading(file):
        for separator in SEPARATORS:
            rows = _rows(file, separator)
            for row in islice(rows, HEADER_WITHIN):
                folded = list(map(_folded, row.cells))
                if _folded(path_column) in folded and len(folded) > 1:
                    # The header comes again where two files were joined.
                    body = [each for each in rows if list(map(_folded, each.cells)) != folded]
                    return _padded(Sheet(file, row.cells, body), "the header")
        beginning = next(_rows(file, ","), Row(0, [])).cells
    raise BadInput(
        f"{file} has no header row with a column {path_column!r} beside the labels; it begins {listed(beginning)!r}. "
        "Name your columns with data.path_column and data.label_column, or number them from 0 if there is no header"
    )


def without_header(file: Path, positions: Sequence[int]) -> Sheet:
    """Every row. The columns are named "0", "1" and so on, and must reach to the last of `positions`."""
    needed = max(positions) + 1
    with _reading(file):
        for separator in SEPARATORS:
            first = next(_rows(file, separator), None)
            if first and len(first.cells) >= needed:
                header = [str(position) for position in range(len(first.cells))]
                return _padded(Sheet(file, header, list(_rows(file, separator))), "the first row")
    raise BadInput(
        f"the first row of {file} has no column {needed - 1}. Columns are numbered from 0, and a file with no header "
        "must begin with an image's row"
    )


def _folded(name: str | int) -> str:
    return str(name).strip().casefold()


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        with file_errors("read", file):
            yield
    except UnicodeDecodeError as error:
        raise BadInput(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise BadInput(f"{file} is not a valid CSV file ({error}); look for a stray quote") from error


def _rows(file: Path, separator: str) -> Iterator[Row]:
    """Stripped cells, without empty rows or trailing empty cells."""
    with file.open(encoding="utf-8-sig") as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(reader.line_num, cells)


def _padded(sheet: Sheet, model: str) -> Sheet:
    for row in sheet.rows:
        missing = len(sheet.header) - len(row.cells)
        if missing < 0:
            raise sheet.refusal(row, f"more cells than {model} has; quote any that hold the separator")
        row.cells.extend([""] * missing)
    return sheet
