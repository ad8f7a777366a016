"""Charts as SVG. The text stays text, so the browser draws any script and the page stays small."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tailfocus.report.text import printable

MOST_NAMES = 100  # on a class axis; beyond it classes are shown by rank
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tailfocus",
    "text.parse_math": False,  # a class may be named $5
    "text.usetex": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # only matplotlib's measuring font lacks it
        yield


def chart(
    width: float, height: float, left: float = 0.7, bottom: float = 0.55, right: float = 0.2, top: float = 0.4
) -> Axes:
    """Axes of this size with these margins, in inches. Automatic layout would draw everything twice."""
    whole_width = left + width + right
    whole_height = bottom + height + top
    figure = Figure((whole_width, whole_height))
    return figure.add_axes((left / whole_width, bottom / whole_height, width / whole_width, height / whole_height))


def svg(axes: Axes) -> Markup:
    """The chart as an element for a page."""
    figure: Any = axes.figure
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    _xml_header, start, rest = file.getvalue().partition("<svg")
    return Markup(start + rest)


def short(name: str, most: int = 22) -> str:
    """`name`, cut to `most` characters."""
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def room_for(names: Sequence[str]) -> float:
    """The margin, in inches, that these names need on an axis."""
    if len(names) > MOST_NAMES:
        return 0.5
    longest = max(len(short(name)) for name in names)
    return 0.3 + 0.009 * _font_size(names) * longest


def name_classes(axes: Axes, names: Sequence[str], axis: Literal["x", "y"] = "x") -> None:
    """Write the names along an axis, as plain text, which matplotlib makes ten times faster than ticks."""
    if len(names) > MOST_NAMES:
        return
    gap, size = -0.015, _font_size(names)
    if axis == "y":
        axes.set_yticks([])
        for index, name in enumerate(names):
            axes.text(gap, index, short(name), transform=axes.get_yaxis_transform(), size=size, ha="right", va="center")
        return

    figure: Any = axes.figure
    inches = axes.get_position().width * figure.get_figwidth()
    placing: dict[str, Any] = {"ha": "right", "va": "center", "rotation": 90, "rotation_mode": "anchor"}
    if len(names) * room_for(names) < 1.3 * inches:  # they fit side by side
        placing = {"ha": "center", "va": "top"}
    axes.set_xticks([])
    for index, name in enumerate(names):
        axes.text(index, gap, short(name), transform=axes.get_xaxis_transform(), size=size, **placing)


def _font_size(names: Sequence[str]) -> float:
    return 10 if len(names) <= 30 else 6


def by_size(counts: Sequence[int]) -> np.ndarray:
    """The labels, from the class with the most images to that with the fewest."""
    return np.argsort(np.negative(counts), kind="stable")


def legend_above(axes: Axes, columns: int = 3) -> None:
    """There it covers no data."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)
