"""Charts as SVG. The text stays text, so the browser draws any script and the page stays small."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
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
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # only matplotlib's measuring font lacks it
        yield


def chart(
    width: float, height: float, left: float = 0.7, bottom: float = 0.55, right: float = 0.2, top: float = 0.4
) -> Any:
    """Axes of this size with these margins, in inches. Automatic layout would draw everything twice."""
    across, up = left + width + right, bottom + height + top
    return Figure((across, up)).add_axes((left / across, bottom / up, width / across, height / up))


def svg(axes: Any) -> Markup:
    text = io.StringIO()
    axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def short(name: str, most: int = 22) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def room_for(names: Sequence[str]) -> float:
    """The margin that these tick labels need."""
    return 0.5 if len(names) > MOST_NAMES else 0.3 + 0.009 * _font_size(names) * max(len(short(name)) for name in names)


def name_classes(axes: Any, names: Sequence[str], axis: str = "x") -> None:
    """As plain text, which matplotlib makes ten times faster than ticks."""
    if len(names) > MOST_NAMES:
        return
    getattr(axes, f"set_{axis}ticks")([])
    place = {
        "transform": getattr(axes, f"get_{axis}axis_transform")(),
        "size": _font_size(names),
        "ha": "right",
        "va": "center",
    }
    inches = axes.get_position().width * axes.figure.get_figwidth()
    if axis == "x" and len(names) * room_for(names) < 1.3 * inches:
        place |= {"ha": "center", "va": "top"}
    elif axis == "x":
        place |= {"rotation": 90, "rotation_mode": "anchor"}
    for index, name in enumerate(names):
        position = (index, -0.015) if axis == "x" else (-0.015, index)
        axes.text(*position, short(name), **place)


def _font_size(names: Sequence[str]) -> float:
    return 10 if len(names) <= 30 else 6


def by_size(counts: Sequence[int]) -> np.ndarray:
    return np.argsort(np.negative(counts), kind="stable")


def legend_above(axes: Any, columns: int = 3) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)
