"""`compare.html`: the tables, per-class recall by method, and the score against each swept number."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.ticker import NullLocator, StrMethodFormatter

from tailfocus.report.charts import MOST_NAMES, by_size, chart, legend_above, name_classes, room_for, short, styled, svg
from tailfocus.report.comparison import Comparison, Group
from tailfocus.report.comparison_tables import details
from tailfocus.report.pages import render

MOST_LINES, MOST_CHARTS = 8, 4
BANDS = 10  # of classes, where there are too many for a point each


def comparison_page(comparison: Comparison) -> str:
    by_data, swept = defaultdict(list), defaultdict(list)
    for group in comparison.groups:
        by_data[group.data].append(group)
        for key, value in group.shown.items():
            if type(value) in (int, float) and group.values(None, "score"):
                swept[key].append(group)
    keys = [key for key, groups in swept.items() if len({group.shown[key] for group in groups}) > 1]
    with styled():
        recalls = [svg(_recall(groups[:MOST_LINES])) for groups in [*by_data.values()][:MOST_CHARTS]]
        sweeps = [svg(_score_against(key, swept[key])) for key in keys[:MOST_CHARTS]]
    tables = details(comparison)
    return render(
        "compare.html", tables=tables, left_out=comparison.left_out, recalls=recalls, sweeps=sweeps, most=MOST_LINES
    )


def _recall(groups: list[Group]) -> Any:
    first = next(iter(groups[0].runs.values()))
    order = by_size(first["train_counts"])
    order = order[np.take(first["test"]["per_class"]["support"], order) > 0]
    banded = len(order) > MOST_NAMES // 3
    bands = np.array_split(order, BANDS if banded else len(order))
    counts = [np.take(first["train_counts"], band) for band in bands]
    names = [f"{each[0]} to {each[-1]}" for each in counts] if banded else [first["classes"][c] for c in order]
    axes = chart(9.5, 3.2, bottom=room_for(names), top=0.55 + 0.22 * len(groups))
    for group in groups:
        runs = [run.get("test_adjusted", run["test"])["per_class"]["recall"] for run in group.runs.values()]
        recall = 100 * np.array(runs, float).mean(0)
        axes.plot([recall[band].mean() for band in bands], marker="o", markersize=4, label=short(group.label, 110))
    axes.set(ylabel="test recall (%)", xlim=(-0.5, len(bands) - 0.5))
    axes.figure.suptitle("tenths of the classes, by their training images" if banded else "", size=10)
    name_classes(axes, names)
    legend_above(axes, 1)
    return axes


def _score_against(key: str, groups: list[Group]) -> Any:
    lines = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.shown[key]):
        others = " ".join(part for part in group.label.split(" ") if not part.startswith((f"{key}=", "fingerprint=")))
        lines[others].append(group)
    # A search changes every number at once, which leaves points and no lines.
    joined = len(lines) <= MOST_LINES and len(lines) < len(groups)
    axes = chart(4.3, 2.8, top=0.2 + 0.22 * len(lines) * joined)
    for label, members in lines.items() if joined else [("", groups)]:
        spreads = [group.spread(None, "score") for group in members]
        means, deviations = (100 * np.array([spread[i] or 0 for spread in spreads]) for i in (0, 1))
        x = [group.shown[key] for group in members]
        axes.errorbar(x, means, deviations, fmt="o-" if joined else "o", capsize=3, label=short(label, 55))
    values = [group.shown[key] for group in groups]
    if min(values) > 0 and max(values) > 30 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    axes.set(xlabel=key, ylabel="corrected validation score (%)")
    if joined and any(lines):
        legend_above(axes, 1)
    return axes
