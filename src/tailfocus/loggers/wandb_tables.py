"""The tables and charts that W&B gets when a run ends."""

from typing import Any

import wandb

from tailfocus.metrics.results import Results, Scores

MAX_ROWS = 10_000  # of a W&B table


def final_tables(results: Results) -> dict[str, Any]:
    """The class counts, and for each reported block its scores by class and its confusion matrix."""
    rows = [[name, count] for name, count in zip(results.classes, results.train_counts, strict=True)]
    counts = wandb.Table(["class", "images"], rows)
    tables = {"class_counts": wandb.plot.bar(counts, "class", "images", "Training images")}
    for block, scores in results.blocks().items():
        tables[f"{block}/per_class"] = _per_class(results, scores)
        if scores.confusion is not None:
            tables[f"{block}/confusion"] = _confusion(scores.confusion, results.classes, title=block)
    return tables


def _per_class(results: Results, scores: Scores) -> Any:
    columns: dict[str, Any] = {"class": results.classes, "train_images": results.train_counts, **vars(scores.per_class)}
    intervals = [each or (None, None) for each in columns.pop("recall_interval")]
    columns["recall_low"], columns["recall_high"] = zip(*intervals, strict=True)
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return wandb.Table(list(columns), rows)


def _confusion(matrix: list[list[int]], classes: list[str], title: str) -> Any:
    cells = [(count, true, guess) for true, row in enumerate(matrix) for guess, count in enumerate(row) if count]
    largest = sorted(cells, reverse=True)[:MAX_ROWS]
    rows = [[classes[true], classes[guess], count] for count, true, guess in largest]
    columns = ["Actual", "Predicted", "nPredictions"]  # as W&B's chart names them
    table = wandb.Table(list(columns), rows)
    return wandb.plot_table("wandb/confusion_matrix/v1", table, {name: name for name in columns}, {"title": title})
