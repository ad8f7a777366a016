"""What the terminal shows when a run or a comparison ends."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tailfocus.report.comparison import Comparison
from tailfocus.report.comparison_tables import summary
from tailfocus.report.text import MEASURES, TAU_SOURCES, number, printable

MOST_CLASSES = 100


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row))
    # So wide that no number is ever cut short; a narrow terminal wraps the line instead.
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def print_scores(metrics: dict[str, Any]) -> None:
    blocks = {"test": metrics["test"]} | ({"corrected": metrics["test_adjusted"]} if metrics["correction"] else {})
    classes, final = metrics["classes"], [*blocks.values()][-1]["per_class"]
    shown: Sequence[int] = range(len(classes))
    if len(classes) > MOST_CLASSES:
        shown = sorted((c for c in shown if final["support"][c]), key=final["recall"].__getitem__)[:20]
        print(f"The {len(shown)} classes with the lowest recall, of {len(classes):,}:")
    columns = [(name, measure) for name in blocks for measure in ("precision", "recall", "f1")]
    rows = [
        [classes[c], str(metrics["train_counts"][c]), str(final["support"][c])]
        + [number(blocks[name]["per_class"][measure][c]) for name, measure in columns]
        for c in shown
    ]
    print_table(["class", "train\nimages", "test\nimages", *(f"{name}\n{measure}" for name, measure in columns)], rows)
    print()
    overall = [[title, *(number(block[key], key) for block in blocks.values())] for key, title in MEASURES.items()]
    print_table(["", *("test", "test_adjusted")[: len(blocks)]], overall)


def print_run(metrics: dict[str, Any], folder: Path) -> None:
    print_scores(metrics)
    print(f"\nEpoch {metrics['selected_epoch']} (from 0): {metrics['selection']}.")
    if correction := metrics["correction"]:
        source = TAU_SOURCES[correction["source"]]
        print(f"Prior correction: tau {correction['tau']:g}, {source}; temperature {correction['temperature']:.2f}.")
    else:
        print("No prior correction: without validation data it needs correction.tau.")
    print(f"Run folder: {folder}")


def headline(metrics: dict[str, Any]) -> str:
    score = "no validation data, so no score" if metrics["score"] is None else f"val score {number(metrics['score'])}"
    return f"{score}, {metrics['seconds']:.1f} s"


def print_comparison(comparison: Comparison) -> None:
    if comparison.groups:
        print()
        print_table(*summary(comparison))
        print("\nPercent; mean ± standard deviation over seeds. Ranked by the corrected validation score.")
    for name, why in comparison.left_out:
        print(printable(f"{name}: {why}"))
