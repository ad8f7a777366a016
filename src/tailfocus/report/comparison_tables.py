"""A comparison as rows: short for people, and whole for a spreadsheet."""

import re
from collections.abc import Iterator
from typing import Any

from tailfocus.report.comparison import Comparison, Group
from tailfocus.report.text import MEASURES, number, printable

BLOCKS = {"test_adjusted": "After prior correction", "test": "Before prior correction"}

Rows = tuple[list[str], list[list[str]]]


def _spread(group: Group, block: str | None, key: str) -> str:
    mean, deviation, _ = group.spread(block, key)
    return number(mean, key) + ("" if deviation is None else f" ± {number(deviation, key)}")


def _difference(group: Group, block: str) -> str:
    if not (gap := group.difference(block)):
        return "baseline" if group.baseline is group else "-"
    interval = "" if gap.low is None or gap.high is None else f" [{100 * gap.low:+.1f}, {100 * gap.high:+.1f}]"
    return f"{100 * gap.mean:+.1f}{interval}"


def summary(comparison: Comparison) -> Rows:
    corrected = any(group.values("test_adjusted", "accuracy") for group in comparison.groups)
    block, brief = "test_adjusted" if corrected else "test", ("macro_f1", "worst_class", "ece")
    header = [
        "settings",
        "seeds",
        "val\nscore",
        "test balanced\naccuracy",
        "after\ncorrection",
        "vs baseline\n[95% CI]",
    ]
    rows = [
        [group.label, str(len(group.runs)), _spread(group, None, "score")]
        + [_spread(group, each, "balanced_accuracy") for each in ("test", "test_adjusted")]
        + [_difference(group, block), *(number(group.spread(block, key).mean) for key in brief)]
        + [number(group.spread(None, "seconds").mean, "seconds")]
        for group in comparison.groups
    ]
    return [*header, "macro\nF1", "worst\nclass", "calib.\nerror", "time\n(s)"], rows


def details(comparison: Comparison) -> dict[str, Rows]:
    """A table for each block, without the measures that no group has."""
    tables: dict[str, Rows] = {}
    for block, title in BLOCKS.items():
        keys = [key for key in MEASURES if any(group.values(block, key) for group in comparison.groups)]
        header = [
            "settings",
            "seeds",
            "val score",
            "vs baseline [95% CI]",
            *(MEASURES[key] for key in keys),
            "time (s)",
        ]
        rows = [
            [group.label, str(len(group.runs)), _spread(group, None, "score"), _difference(group, block)]
            + [_spread(group, block, key) for key in keys]
            + [_spread(group, None, "seconds")]
            for group in comparison.groups
        ]
        tables |= {title: (header, rows)} if keys else {}
    return tables


def csv_rows(comparison: Comparison) -> Iterator[list[Any]]:
    for index, group in enumerate(comparison.groups):
        row: dict[str, Any] = {"settings": group.label, "data": group.data, "runs": len(group.runs)}
        row["baseline"] = group.baseline and group.baseline.label
        for block, key in [(None, "score"), (None, "seconds"), *((block, key) for block in BLOCKS for key in MEASURES)]:
            name = f"{block}_{key}" if block else key
            row[f"{name}_mean"], row[f"{name}_sd"], _ = group.spread(block, key)
        for block in BLOCKS:
            names = (f"{block}_difference{part}" for part in ("", "_low", "_high", "_pairs"))
            row |= dict(zip(names, group.difference(block) or [None] * 4, strict=True))
        if not index:
            yield [*row]
        yield [*row.values()]


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([_literal(row[0]), *row[1:]] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(comparison: Comparison) -> str:
    parts = [
        "Test scores in percent: mean ± standard deviation over seeds. Ranked by the corrected validation score.\n"
    ]
    parts += [f"## {title}\n\n{markdown_table(*table)}" for title, table in details(comparison).items()]
    if comparison.left_out:
        parts.append(
            "## Left out\n\n" + "".join(f"- {_literal(f'{name}: {why}')}\n" for name, why in comparison.left_out)
        )
    return "\n".join(parts)


def _literal(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))
