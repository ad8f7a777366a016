"""A CSV file with a path column, a label column and optionally a split column."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from tailfocus.data.files import SPLITS, Entry, class_name, load_files
from tailfocus.data.sets import Splits
from tailfocus.errors import BadInput, file_errors

HEADER_WITHIN = 50  # rows


def table(
    root: str,
    shape: tuple[int, ...],
    path_column: str = "path",
    label_column: str = "label",
    split_column: str | None = None,
    skip_unreadable: bool = False,
) -> Splits:
    """Without `split_column`, a column named "split" is used if there is one."""
    try:
        with file_errors("read", root):
            entries = read_entries(Path(root), path_column, label_column, split_column)
    except UnicodeDecodeError as error:
        raise BadInput(f"{root} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise BadInput(f"{root} is not a valid CSV file ({error}); look for a stray quote") from error
    return load_files(entries, root, shape, skip_unreadable)


def read_entries(file: Path, path_column: str, label_column: str, split_column: str | None) -> list[Entry]:
    """The rows of `file`, sorted by path. A repeated row counts once."""
    wanted = [name.strip().casefold() for name in (path_column, label_column, split_column or "split")]
    header, rows = _find_header(file, wanted if split_column else wanted[:2])
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise BadInput(f"{file} has two columns named {twice[0]!r}; rename one")
    columns = [header.index(name) for name in wanted if name in header]
    entries: dict[str, Entry] = {}
    for line, cells in rows:
        if [cell.casefold() for cell in cells] == header:
            continue  # two files were joined
        if len(cells) > len(header):
            raise BadInput(f"{file}, line {line}: more cells than the header has; quote any that hold the separator")
        cells += [""] * (len(header) - len(cells))
        path, label, split, *_ = *(cells[column] for column in columns), "train"
        if not path or not label:
            raise BadInput(f"{file}, line {line}: no {'label' if path else 'path'}; fill it in or delete the row")
        if "\n" in path + label:
            raise BadInput(f"{file}, line {line}: a path or label spans lines; look for a stray quote")
        if split.lower() not in SPLITS:
            raise BadInput(f"{file}, line {line}: the split must be train, val or test, not {split!r}")
        path = os.path.normpath(os.path.join(file.parent, path.replace("\\", "/")))
        entry = Entry(path, class_name(label), SPLITS[split.lower()])
        if entries.setdefault(path, entry) != entry:
            raise BadInput(f"{file}, line {line}: {path} is listed before with another label or split; keep one")
    return sorted(entries.values())  # so that sorting the sheet doesn't change the split


def _rows(file: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and stripped cells, without empty rows or trailing empty cells."""
    with file.open(encoding="utf-8-sig") as text:
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells


def _find_header(file: Path, names: list[str]) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    for delimiter in ",;\t|":
        rows = _rows(file, delimiter)
        for _, (_, cells) in zip(range(HEADER_WITHIN), rows, strict=False):
            if set(names) <= set(header := [cell.casefold() for cell in cells]):
                return header, rows
    raise BadInput(
        f"{file} has no header row with the columns {' and '.join(map(repr, names))}; "
        "name yours with data.path_column, data.label_column and data.split_column"
    )
