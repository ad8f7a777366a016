"""A comparison as rows: short for people, and whole for a spreadsheet."""

import re
from collections.abc import Iterator

from tailfocus.report.comparison import Comparison
from tailfocus.report.groups import Group
from tailfocus.report.text import MEASURES, Table, number, printable

BLOCK_TITLES = {"test_adjusted": "After prior correction", "test": "Before prior correction"}
BRIEF_MEASURES = {"macro_f1": "macro\nF1", "worst_class": "worst\nclass", "ece": "calib.\nerror"}


def summary(comparison: Comparison) -> Table:
    """The main figures, for the terminal."""
    is_corrected = any(group.values("accuracy", "test_adjusted") for group in comparison.groups)
    block = "test_adjusted" if is_corrected else "test"

    def cells(group: Group) -> dict[str, str]:
        return {
            "settings": group.label,
            "seeds": str(len(group.runs)),
            "val\nscore": _spread(group, "score"),
            "test balanced\naccuracy": _spread(group, "balanced_accuracy", "test"),
            "after\ncorrection": _spread(group, "balanced_accuracy", "test_adjusted"),
            "vs baseline\n[95% CI]": _difference(group, block),
            **{title: number(group.spread(measure, block).mean) for measure, title in BRIEF_MEASURES.items()},
            "time\n(s)": number(group.spread("seconds").mean, "seconds"),
        }

    return _table([cells(group) for group in comparison.groups])


def details(comparison: Comparison) -> dict[str, Table]:
    """A table for each block, by title, without the measures that no group has."""
    tables = {}
    for block, title in BLOCK_TITLES.items():
        measures = [name for name in MEASURES if any(group.values(name, block) for group in comparison.groups)]
        if measures:
            tables[title] = _table([_detailed_cells(group, block, measures) for group in comparison.groups])
    return tables


def _detailed_cells(group: Group, block: str, measures: list[str]) -> dict[str, str]:
    return {
        "settings": group.label,
        "seeds": str(len(group.runs)),
        "val score": _spread(group, "score"),
        "vs baseline [95% CI]": _difference(group, block),
        **{MEASURES[measure]: _spread(group, measure, block) for measure in measures},
        "time (s)": _spread(group, "seconds"),
    }


def csv_rows(comparison: Comparison) -> Iterator[list[object]]:
    """The header, then every figure of each group as a plain fraction."""
    rows = [_csv_cells(group) for group in comparison.groups]
    yield list(rows[0])
    for row in rows:
        yield list(row.values())


def _csv_cells(group: Group) -> dict[str, object]:
    cells: dict[str, object] = {
        "settings": group.label,
        "data": group.data,
        "runs": len(group.runs),
        "baseline": group.baseline.label if group.baseline else None,
    }
    for name in ("score", "seconds"):
        cells[f"{name}_mean"], cells[f"{name}_sd"] = group.spread(name)
    for block in BLOCK_TITLES:
        for measure in MEASURES:
            cells[f"{block}_{measure}_mean"], cells[f"{block}_{measure}_sd"] = group.spread(measure, block)
    for block in BLOCK_TITLES:
        mean, low, high, pairs = group.difference(block) or (None, None, None, None)
        name = f"{block}_difference"
        cells |= {name: mean, f"{name}_low": low, f"{name}_high": high, f"{name}_pairs": pairs}
    return cells


def markdown(comparison: Comparison) -> str:
    """compare.md."""
    parts = [
        "Test scores in percent: mean ± standard deviation over seeds. Ranked by the corrected validation score.\n"
    ]
    for title, table in details(comparison).items():
        parts.append(f"## {title}\n\n{markdown_table(table)}")
    if comparison.left_out:
        items = [f"- {_literal(f'{folder}: {why}')}\n" for folder, why in comparison.left_out]
        parts.append("## Left out\n\n" + "".join(items))
    return "\n".join(parts)


def markdown_table(table: Table) -> str:
    """The first column is the user's text, so it is escaped. The others are aligned to the right."""
    alignments = ["---"] + ["---:"] * (len(table.header) - 1)
    rows = [[_literal(first), *others] for first, *others in table.rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in [table.header, alignments, *rows])


def _literal(text: str) -> str:
    special = r"[\\`*\[\]<>|$&~]"
    underscore_at_a_words_edge = r"(?<![^\W_])_|_(?![^\W_])"  # inside a word it is only an underscore
    return re.sub(f"({special}|{underscore_at_a_words_edge})", r"\\\1", printable(text))


def _table(rows: list[dict[str, str]]) -> Table:
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def _spread(group: Group, name: str, block: str | None = None) -> str:
    """Such as "79.4 ± 0.3"."""
    mean, deviation = group.spread(name, block)
    if deviation is None:
        return number(mean, name)
    return f"{number(mean, name)} ± {number(deviation, name)}"


def _difference(group: Group, block: str) -> str:
    """Such as "+1.5 [+0.5, +2.6]"."""
    if group.baseline is group:
        return "baseline"
    gap = group.difference(block)
    if gap is None:
        return "-"
    if gap.low is None or gap.high is None:
        return f"{100 * gap.mean:+.1f}"
    return f"{100 * gap.mean:+.1f} [{100 * gap.low:+.1f}, {100 * gap.high:+.1f}]"
