"""What the terminal shows when a run or a comparison ends."""

from pathlib import Path

import rich.box
import rich.console
import rich.table

from tailfocus.metrics.results import Evaluation, Results
from tailfocus.report.comparison import Comparison
from tailfocus.report.comparison_tables import summary
from tailfocus.report.text import MEASURES, TAU_SOURCES, Table, number, printable

MOST_CLASSES = 100  # beyond it only the worst are shown
WORST_CLASSES = 20
BLOCK_TITLES = {"test": "test", "test_adjusted": "corrected"}


def print_table(table: Table) -> None:
    """The first column to the left, and the numbers to the right."""
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    first, *others = table.header
    drawn.add_column(first, no_wrap=True)
    for title in others:
        drawn.add_column(title, justify="right", no_wrap=True)
    for row in table.rows:
        drawn.add_row(*map(printable, row))
    # So wide that no number is ever cut short; a narrow terminal wraps the line instead.
    rich.console.Console(markup=False, emoji=False, highlight=False, width=10_000).print(drawn)


def print_scores(evaluation: Evaluation) -> None:
    """A table of the classes, and one of the overall scores."""
    shown = list(range(len(evaluation.classes)))
    if len(shown) > MOST_CLASSES:
        shown = evaluation.final.classes_by_recall()[:WORST_CLASSES]
        print(f"The {len(shown)} classes with the lowest recall, of {len(evaluation.classes):,}:")
    print_table(_per_class(evaluation, shown))
    print()
    print_table(_overall(evaluation))


def _per_class(evaluation: Evaluation, shown: list[int]) -> Table:
    header = ["class", "train\nimages", "test\nimages"]
    columns = []
    for block, scores in evaluation.test_blocks().items():
        for measure in ("precision", "recall", "f1"):
            header.append(f"{BLOCK_TITLES[block]}\n{measure}")
            columns.append(getattr(scores.per_class, measure))

    rows = []
    for label in shown:
        counts = [evaluation.train_counts[label], evaluation.test.per_class.support[label]]
        rows.append([evaluation.classes[label], *map(str, counts), *(number(column[label]) for column in columns)])
    return Table(header, rows)


def _overall(evaluation: Evaluation) -> Table:
    blocks = evaluation.test_blocks()
    rows = []
    for measure, title in MEASURES.items():
        rows.append([title, *(number(getattr(scores, measure), measure) for scores in blocks.values())])
    return Table(["", *blocks], rows)


def print_run(results: Results, folder: Path) -> None:
    """The scores, and how they came about."""
    print_scores(results)
    print()
    if results.added:
        added = ", ".join(f"{name} {value:.4g}" for name, value in results.added.items())
        print(printable(f"Added metrics, on the test split: {added}."))
    if results.device:
        print(f"Trained on {results.device}, in {results.precision}.")
    print(f"Epoch {results.selected_epoch} (from 0): {results.selection}.")
    if correction := results.correction:
        source = TAU_SOURCES[correction.source]
        print(f"Prior correction: tau {correction.tau:g}, {source}; temperature {correction.temperature:.2f}.")
    else:
        print("No prior correction: without validation data it needs correction.tau.")
    print(f"Run folder: {folder}")


def headline(results: Results) -> str:
    """A sweep's line for one job."""
    if results.score is None:
        return f"no validation data, so no score, {results.seconds:.1f} s"
    return f"val score {number(results.score)}, {results.seconds:.1f} s"


def print_comparison(comparison: Comparison) -> None:
    """The main figures of each group, and the runs that were left out."""
    if comparison.groups:
        print()
        print_table(summary(comparison))
        print("\nPercent; mean ± standard deviation over seeds. Ranked by the corrected validation score.")
    for folder, why in comparison.left_out:
        print(printable(f"{folder}: {why}"))
