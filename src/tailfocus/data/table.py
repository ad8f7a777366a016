"""A CSV file that lists images with their labels, and optionally their splits and groups."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tailfocus.data.files import SPLITS, Entry, load_files
from tailfocus.data.labels import ClassNames, class_name, group_name
from tailfocus.data.listing import Filter, Include
from tailfocus.data.locating import locate
from tailfocus.data.sets import Splits, listed
from tailfocus.data.sheet import Row, Sheet, with_header, without_header
from tailfocus.errors import BadInput

Column = str | int

ZERO_OR_ONE = re.compile(r"[01]([.,]0+)?(e\+0+)?|true|false", re.IGNORECASE)
ID_WORDS = re.compile(
    r"(^|[\W_])(id|uid|uuid|pid|case|part|lot|user|site|scan|exam)s?($|[\W_\d])|"
    r"patient|subject|person|lesion|study|series|serial|specimen|slide|session|video|batch|photographer|group",
    re.IGNORECASE,
)


class Columns(NamedTuple):
    """Positions in a sheet. Several `labels` are one-hot columns."""

    path: int
    labels: list[int]
    split: int | None
    group: int | None


def table(
    root: str,
    shape: tuple[int, ...],
    path_column: Column = "path",
    label_column: Column | Sequence[Column] = "label",
    split_column: Column | None = None,
    skip_unreadable: bool = False,
    group_column: Column | None = None,
    image_dir: str | None = None,
    include: Include = None,
    white: int | None = None,
    drop_classes: ClassNames = (),
) -> Splits:
    """The images that a CSV file lists. Columns go by name or, in a file with no header, by number from 0.

    Args:
        root: the CSV file.
        shape: height, width and channels to decode to.
        path_column: paths, file names, or ids without an extension.
        label_column: class names. A list names one-hot columns.
        split_column: train, val or test. None uses a column named "split", if there is one.
        skip_unreadable: leave broken and missing files out and name them, where they would stop the run.
        group_column: what must stay in one split, such as a patient's id.
        image_dir: where the paths start, relative to the CSV file. None is the file's own folder.
        include: patterns such as "*.jpg" that the files must match.
        white: the 16-bit value that becomes 255. None finds one.
        drop_classes: classes whose files aren't read, since `Splitter` is going to leave them out.
    """
    file = Path(root)
    sheet = _read_sheet(file, path_column, label_column, split_column, group_column)
    columns = _find_columns(sheet, path_column, label_column, split_column, group_column)
    rows = [(row, _entry(sheet, row, columns)) for row in sheet.rows]

    folder = os.path.normpath(file.parent / os.path.expanduser(image_dir or ""))
    if not os.path.isdir(folder):
        raise BadInput(f"data.image_dir is relative to {file.name}, and there is no folder {folder}")
    wanted = Filter(include, folder)
    located = locate(dict.fromkeys(entry.path for _, entry in rows), folder, wanted)

    by_path: dict[str, Entry] = {}
    for row, entry in rows:
        entry = entry._replace(path=located.paths[entry.path])
        if by_path.setdefault(entry.path, entry) != entry:
            raise sheet.refusal(row, f"{entry.path} is listed before with another label, split or group; keep one")
    # By path, so that sorting the sheet changes nothing.
    entries = [by_path[path] for path in sorted(by_path) if wanted.admits(path)]

    notes = [*located.notes, *wanted.notes(len(by_path), len(entries)), *_notes_on_groups(sheet, columns)]
    if label_column == "label" and len(columns.labels) > 1:
        names = [sheet.header[position] for position in columns.labels]
        notes.append(f"There is no column 'label', so the labels come from the one-hot columns {listed(names)}.")
    data = load_files(entries, root, shape, skip_unreadable, white, drop_classes)
    return replace(data, notes=(*notes, *data.notes), stable=True)


def _as_list(columns: Column | Sequence[Column]) -> list[Column]:
    if isinstance(columns, Sequence) and not isinstance(columns, str):
        return list(columns)
    return [columns]


def _read_sheet(file: Path, path: Column, label: Column | Sequence[Column], *optional: Column | None) -> Sheet:
    if not isinstance(path, int):
        return with_header(file, path)
    asked = [path, *_as_list(label), *(column for column in optional if column is not None)]
    numbers = [column for column in asked if isinstance(column, int) and column >= 0]
    if len(numbers) < len(asked):
        raise BadInput(
            f"data.path_column={path} means that {file} has no header, so data.label_column and the other columns "
            f"must be numbers from 0 too; they are {asked[1:]}"
        )
    return without_header(file, numbers)


def _find_columns(
    sheet: Sheet, path: Column, label: Column | Sequence[Column], split: Column | None, group: Column | None
) -> Columns:
    columns = Columns(
        path=sheet.position(path, "data.path_column"),
        labels=[],
        split=sheet.find("split") if split is None else sheet.position(split, "data.split_column"),
        group=None if group is None else sheet.position(group, "data.group_column"),
    )
    if label == "label" and sheet.find("label") is None:
        return columns._replace(labels=_one_hot_columns(sheet, columns))
    labels = [sheet.position(name, "data.label_column") for name in _as_list(label)]
    if not labels or len({columns.path, *labels}) <= len(labels):
        raise BadInput(f"data.label_column must name columns other than the paths', each once, not {label!r}")
    return columns._replace(labels=labels)


def _unused(sheet: Sheet, columns: Columns) -> list[int]:
    used = (columns.path, *columns.labels, columns.split, columns.group)
    return [position for position in range(len(sheet.header)) if position not in used]


def _one_hot_columns(sheet: Sheet, columns: Columns) -> list[int]:
    """The columns of zeros and ones, provided that they have exactly one 1 in every row."""
    binary = [each for each in _unused(sheet, columns) if all(map(ZERO_OR_ONE.fullmatch, sheet.column(each)))]
    ones_in_a_row = {sum(_is_one(row.cells[each]) for each in binary) for row in sheet.rows}
    if len(binary) < 2 or ones_in_a_row != {1}:
        raise BadInput(
            f"{sheet.file} has no column 'label'; name yours with data.label_column, or several one-hot columns with "
            f"data.label_column=[a,b,c]. It has {listed(sheet.header)}"
        )
    return binary


def _is_one(cell: str) -> bool:
    return cell.lower().startswith(("1", "true"))


def _entry(sheet: Sheet, row: Row, columns: Columns) -> Entry:
    """One row, with its path as typed."""
    path = row.cells[columns.path]
    label = _label(sheet, row, columns.labels)
    split = "train" if columns.split is None else row.cells[columns.split]
    group = "" if columns.group is None else row.cells[columns.group]
    if not path or not label:
        raise sheet.refusal(row, f"no {'label' if path else 'path'}; fill it in or delete the row")
    if "\n" in path + label + group:
        raise sheet.refusal(row, "a path, label or group spans lines; look for a stray quote")
    if split.lower() not in SPLITS:
        raise sheet.refusal(row, f"the split must be train, val or test, not {split!r}")
    return Entry(path, class_name(label), SPLITS[split.lower()], group_name(group))


def _label(sheet: Sheet, row: Row, positions: list[int]) -> str:
    if len(positions) == 1:
        return row.cells[positions[0]]
    for position in positions:
        cell = row.cells[position]
        if cell and not ZERO_OR_ONE.fullmatch(cell):
            raise sheet.refusal(row, f"the one-hot column {sheet.header[position]!r} holds {cell!r}, not 0 or 1")
    marked = [sheet.header[position] for position in positions if _is_one(row.cells[position])]
    if len(marked) != 1:
        raise sheet.refusal(row, f"{len(marked)} of the one-hot columns hold a 1; an image has exactly one class")
    return marked[0]


def _notes_on_groups(sheet: Sheet, columns: Columns) -> list[str]:
    """Rows without a group; or, if no group column is named, a hint at each column that looks like one."""
    if columns.group is not None:
        blank = sum(group_name(cell) is None for cell in sheet.column(columns.group))
        if blank:
            return [f"Rows with no {sheet.header[columns.group]!r} ({blank:,}) each count as a group of their own."]
        return []
    labels = [_label(sheet, row, columns.labels) for row in sheet.rows]
    paths = sheet.column(columns.path)
    notes = []
    for position in _unused(sheet, columns):
        name = sheet.header[position]
        cells = sheet.column(position)
        ids = set(cells) - {""}
        images_with_id = {path for path, cell in zip(paths, cells, strict=True) if cell}
        repeats = 2 < len(ids) < len(images_with_id)
        renames_labels = len(set(zip(cells, labels, strict=True))) == len(ids) == len(set(labels))  # "class_id"
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)  # "senderId" is "sender_Id"
        if ID_WORDS.search(words) and repeats and not renames_labels:
            notes.append(
                f"The column {name!r} looks like an id: {len(images_with_id):,} images share {len(ids):,} values. "
                f"If those with one value belong together, pass 'data.group_column={name}', or scores may be too high."
            )
    return notes
