"""`compare.html`: the tables, per-class recall by method, and the score against each swept number."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from tailfocus.report.charts import by_size, chart, legend_above, name_classes, room_for, short, styled, svg
from tailfocus.report.comparison import Comparison, by_data
from tailfocus.report.comparison_tables import details, legend
from tailfocus.report.groups import Group
from tailfocus.report.pages import render
from tailfocus.report.text import split_title

MOST_LINES, MOST_CHARTS = 8, 4
MOST_POINTS = 33  # with more classes, each point is a band of them
BANDS = 10
LEGEND_LINE = 0.22  # inches


def comparison_page(comparison: Comparison) -> str:
    """One HTML file that opens offline."""
    families = by_data(comparison.groups)[:MOST_CHARTS]
    swept = list(_swept_numbers(comparison.groups).items())[:MOST_CHARTS]
    with styled():
        recalls = [svg(_recall(family[:MOST_LINES])) for family in families]
        sweeps = [svg(_score_against(key, groups)) for key, groups in swept]
    return render(
        "compare.html",
        verdicts=comparison.verdicts,
        legend=legend(comparison),
        tables=details(comparison),
        left_out=comparison.left_out,
        recalls=recalls,
        sweeps=sweeps,
        most=MOST_LINES,
    )


def _swept_numbers(groups: list[Group]) -> dict[str, list[Group]]:
    """Each numeric setting that takes several values, with the scored groups that have it."""
    having = defaultdict(list)
    for group in groups:
        for key, value in group.shown.items():
            if type(value) in (int, float) and group.values("score"):
                having[key].append(group)
    return {key: members for key, members in having.items() if len({each.shown[key] for each in members}) > 1}


def _recall(groups: list[Group]) -> Axes:
    any_run = next(iter(groups[0].runs.values()))
    counts = np.array(any_run.train_counts)
    order = [label for label in by_size(any_run.train_counts) if any_run.final.per_class.support[label]]
    is_banded = len(order) > MOST_POINTS
    if is_banded:
        bands = np.array_split(order, BANDS)
        names = [f"{counts[band[0]]} to {counts[band[-1]]}" for band in bands]
    else:
        bands = np.array_split(order, len(order))
        names = [any_run.classes[label] for label in order]

    axes = chart(9.5, 3.2, bottom=room_for(names), top=0.55 + LEGEND_LINE * len(groups))
    for group in groups:
        by_seed = np.array([results.final.per_class.recall for results in group.runs.values()], float)
        recall = 100 * by_seed.mean(0)
        axes.plot([recall[band].mean() for band in bands], marker="o", markersize=4, label=short(group.label, 110))
    axes.set(ylabel=f"{split_title(any_run, any_run.reported_split)} recall (%)", xlim=(-0.5, len(bands) - 0.5))
    if is_banded:
        axes.figure.suptitle("tenths of the classes, by their training images", size=10)
    name_classes(axes, names)
    legend_above(axes, columns=1)
    return axes


def _score_against(key: str, groups: list[Group]) -> Axes:
    """A line through the groups that differ in `key` alone."""
    lines = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.shown[key]):
        other_settings = [part for part in group.label.split(" ") if not part.startswith((f"{key}=", "fingerprint="))]
        lines[" ".join(other_settings)].append(group)
    # A search changes every number at once, which leaves points and no lines.
    has_lines = len(lines) <= MOST_LINES and len(lines) < len(groups)
    series = dict(lines) if has_lines else {"": groups}

    axes = chart(4.3, 2.8, top=0.2 + LEGEND_LINE * len(series))
    for label, members in series.items():
        spreads = [group.spread("score") for group in members]
        axes.errorbar(
            [group.shown[key] for group in members],
            [100 * (spread.mean or 0) for spread in spreads],
            [100 * (spread.deviation or 0) for spread in spreads],
            fmt="o-" if has_lines else "o",
            capsize=3,
            label=short(label, 55),
        )

    values = [group.shown[key] for group in groups]
    if min(values) > 0 and max(values) > 30 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    axes.set(xlabel=key, ylabel="corrected validation score (%)")
    if any(series):
        legend_above(axes, columns=1)
    return axes
