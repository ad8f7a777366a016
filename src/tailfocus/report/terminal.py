"""What the terminal shows when a run or a comparison ends."""

import textwrap
from pathlib import Path

import rich.box
import rich.console
import rich.table

from tailfocus.metrics.results import SPLITS, Evaluation, Results
from tailfocus.report.comparison import Comparison
from tailfocus.report.comparison_tables import legend, summary
from tailfocus.report.text import (
    MEASURES,
    TAU_SOURCES,
    Table,
    block_title,
    number,
    overall,
    printable,
    recall,
    split_title,
)

MOST_CLASSES = 100  # beyond it only the worst are shown
WORST_CLASSES = 20
LONGEST_NOTE = 320  # characters; the report has each whole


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
    """A table of the classes, one of the overall scores, and what bears on them. Intervals are in brackets."""
    shown = list(range(len(evaluation.classes)))
    if len(shown) > MOST_CLASSES:
        shown = evaluation.final.classes_by_recall()[:WORST_CLASSES]
        print(f"The {len(shown)} classes with the lowest recall, of {len(evaluation.classes):,}:")
    print_table(_per_class(evaluation, shown))
    print()
    print_table(_overall(evaluation))
    print()
    for split in SPLITS:
        blocks = evaluation.blocks(split)
        if blocks and split != evaluation.reported_split:
            *_, (block, scores) = blocks.items()
            figure = overall(scores, "balanced_accuracy")
            print(f"Balanced accuracy, {split_title(evaluation, split)}, {block_title(block)}: {figure}.")
    for sentence in evaluation.notes:
        print(printable(textwrap.shorten(f"Note: {sentence}", LONGEST_NOTE, placeholder=" ...")))


def _per_class(evaluation: Evaluation, shown: list[int]) -> Table:
    split = _short_title(evaluation)
    blocks = evaluation.blocks()
    header = ["class", "train\nimages", f"{split}\nimages"]
    for block in blocks:
        title = _column_title(evaluation, block)
        header += [f"{title}\nprecision", f"{title}\nrecall [95% CI]", f"{title}\nf1"]

    rows = []
    for label in shown:
        row = [evaluation.classes[label], str(evaluation.train_counts[label])]
        row.append(str(evaluation.final.per_class.support[label]))
        for scores in blocks.values():
            row += [
                number(scores.per_class.precision[label]),
                recall(scores, label),
                number(scores.per_class.f1[label]),
            ]
        rows.append(row)
    return Table(header, rows)


def _overall(evaluation: Evaluation) -> Table:
    blocks = evaluation.blocks()
    header = [_column_title(evaluation, block) for block in blocks]
    rows = [[title, *(overall(scores, measure) for scores in blocks.values())] for measure, title in MEASURES.items()]
    return Table(["", *header], rows)


def _column_title(evaluation: Evaluation, block: str) -> str:
    return "corrected" if block.endswith("_adjusted") else _short_title(evaluation)


def _short_title(evaluation: Evaluation) -> str:
    is_cross_validated = evaluation.folds and evaluation.test is None
    return "folds" if is_cross_validated else evaluation.reported_split


def print_run(results: Results, folder: Path) -> None:
    """The scores, and how they came about."""
    print_scores(results)
    if results.added:
        added = ", ".join(f"{name} {value:.4g}" for name, value in results.added.items())
        print(printable(f"Added metrics, {split_title(results, results.reported_split)}: {added}."))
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
    if results.val_adjusted is None:
        return f"no validation data, so no score, {results.seconds:.1f} s"
    return f"val score {overall(results.val_adjusted, 'balanced_accuracy')}, {results.seconds:.1f} s"


def print_comparison(comparison: Comparison) -> None:
    """The main figures of each group, and the runs that were left out."""
    if comparison.groups:
        print()
        print_table(summary(comparison))
        print(f"\n{legend(comparison)}")
    for sentence in comparison.verdicts:
        print(printable(sentence))
    for folder, why in comparison.left_out:
        print(printable(f"{folder}: {why}"))
