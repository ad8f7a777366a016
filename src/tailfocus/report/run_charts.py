"""The charts of one run."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from scipy.special import betaincinv

from tailfocus.report.charts import MOST_NAMES, by_size, chart, legend_above, name_classes, room_for

VERSIONS = {"test": ("raw", "#d9822b"), "test_adjusted": ("after prior correction", "#1f6fb2")}
MOST_CELLS = 250  # along a side of the confusion matrix


def recall_interval(recall: np.ndarray, support: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's 95% interval, which holds even for five images."""
    hits = np.round(recall * support)
    low, high = betaincinv(hits, support - hits + 1, 0.025), betaincinv(hits + 1, support - hits, 0.975)
    return np.where(hits == 0, 0, low), np.where(hits == support, 1, high)


def recall_by_class(metrics: dict[str, Any]) -> Any:
    order = by_size(metrics["train_counts"])
    names, x = [metrics["classes"][c] for c in order], np.arange(len(order))
    few, many = len(x) <= 30, len(x) > MOST_NAMES
    axes = chart(9.5, 3.2, bottom=room_for(names), right=0.8)
    bars = axes.twinx()
    bars.stairs(
        np.take(metrics["train_counts"], order), np.append(x, len(x)) - 0.5, fill=True, color="#e9e9e9", baseline=0.8
    )
    bars.set(yscale="log", ylabel="training images (grey)", ylim=(0.8, None))
    bars.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    axes.set(zorder=1, frame_on=False, ylim=(-2, 102), xlim=(-0.5, len(x) - 0.5), ylabel="test recall (%)")
    for side, (block, (label, colour)) in zip((-0.13, 0.13), VERSIONS.items(), strict=True):
        if block in metrics:
            recall, support = (
                np.array(metrics[block]["per_class"][key], float)[order] for key in ("recall", "support")
            )
            # One line with gaps draws far faster than a line for each class.
            ends = 100 * np.stack([*recall_interval(recall, support), x * np.nan], 1).ravel()
            axes.plot(
                np.repeat(x + side, 3), ends, color=colour, linewidth=1.5 if few else 0.6, alpha=0.12 if many else 0.7
            )
            axes.plot(x + side, 100 * recall, "o", color=colour, markersize=6 if few else 2 if many else 3, label=label)
    axes.set_xlabel("classes, from most to fewest training images" if many else "")
    name_classes(axes, names)
    legend_above(axes)
    return axes


def confusion(metrics: dict[str, Any], block: str) -> Any:
    order = by_size(metrics["train_counts"])
    names, counts = [metrics["classes"][c] for c in order], np.array(metrics[block]["confusion"])[np.ix_(order, order)]
    # Neighbours are merged where a class would be thinner than a pixel.
    starts = np.arange(0, len(names), -(-len(names) // MOST_CELLS))
    counts = np.add.reduceat(np.add.reduceat(counts, starts, 0), starts, 1)
    shares, side = counts / counts.sum(1, keepdims=True).clip(1), min(8.5, 2 + 0.35 * len(names))
    axes = chart(side, side, left=room_for(names) + 0.3, bottom=room_for(names))
    edges = (-0.5, len(names) - 0.5)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none", extent=(*edges, *edges[::-1]))
    axes.set_title("rows: true class; columns: predicted class", size=10)
    for (row, column), count in np.ndenumerate(counts if len(names) <= 15 else counts[:0]):
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column, row, count or "", ha="center", va="center", size=8, color=colour)
    for axis in "xy":
        name_classes(axes, names, axis)
    return axes


def learning_curve(
    history: list[dict[str, Any]], selected: int, lines: dict[str, tuple[str, str]], label: str, scale: int
) -> Any:
    axes = chart(4.3, 2.6)
    for key, (name, colour) in lines.items():
        if points := [(row["epoch"], scale * row[key]) for row in history if row[key] is not None]:
            axes.plot(*zip(*points, strict=True), color=colour, label=name, marker="." if len(points) < 30 else None)
    axes.axvline(selected, color="grey", linestyle=":", label="selected")
    axes.set(xlabel="epoch", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    legend_above(axes)
    return axes


def reliability(metrics: dict[str, Any]) -> Any:
    axes = chart(4.3, 3.2)
    axes.plot([0, 100], [0, 100], color="grey", linestyle=":")
    for block, (label, colour) in VERSIONS.items():
        if block in metrics:
            count, x, y = (
                np.array(metrics[block]["reliability"][key], float) for key in ("count", "confidence", "accuracy")
            )
            axes.plot(100 * x[count > 0], 100 * y[count > 0], color=colour, label=label, linewidth=1)
            axes.scatter(100 * x, 100 * y, s=4 + 400 * count / count.sum(), color=colour, clip_on=False)
    axes.set(xlabel="confidence (%)", ylabel="accuracy (%)", xlim=(0, 102), ylim=(0, 102))
    legend_above(axes)
    return axes
