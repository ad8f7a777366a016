"""`report.html`: one file that opens offline."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tailfocus.data.sets import ImageSet
from tailfocus.metrics.results import Results
from tailfocus.report import run_charts
from tailfocus.report.charts import by_size, styled, svg
from tailfocus.report.pages import render
from tailfocus.report.run_charts import CORRECTED, RAW, TITLES, Curve
from tailfocus.report.text import MEASURES, TAU_SOURCES, Table, number

WORST_CLASSES, MISTAKES = 5, 8
THUMBNAIL_SIDE = 112

LOSS_CURVES = [Curve("train/loss", "training", RAW)]
SCORE_CURVES = [Curve("val/balanced_accuracy", "raw", RAW), Curve("val/score", "corrected", CORRECTED)]

Probabilities = Callable[[np.ndarray], np.ndarray]  # [N, C], of the test images at these positions [N]


class Mistake(NamedTuple):
    """A test image, and what it was taken for."""

    png: str  # in base 64
    guess: str
    confidence: str


class WorstClass(NamedTuple):
    """A class with a low recall, and its most confident mistakes."""

    name: str
    recall: str
    pictures: list[Mistake]


def run_page(
    name: str,
    command: str,
    results: Results,
    history: list[dict[str, Any]],
    test: ImageSet,
    probabilities: Probabilities,
) -> str:
    """The report of the run called `name`, which `command` reproduces."""
    epoch = results.selected_epoch
    matrix = results.final.confusion
    with styled():
        curves = [svg(run_charts.learning_curves(history, epoch, LOSS_CURVES, "loss", scale=1))]
        if results.val:
            title = "val balanced accuracy (%)"
            curves.append(svg(run_charts.learning_curves(history, epoch, SCORE_CURVES, title, scale=100)))
        recall_chart = svg(run_charts.recall_by_class(results))
        confusion_chart = svg(run_charts.confusion(results, matrix)) if matrix else None
        reliability_chart = svg(run_charts.reliability(results))
    return render(
        "run.html",
        name=name,
        command=command,
        results=results,
        tau_sources=TAU_SOURCES,
        final=TITLES["test_adjusted" if results.correction else "test"],
        overall=_overall(results),
        per_class=_per_class(results),
        recall_chart=recall_chart,
        confusion_chart=confusion_chart,
        reliability_chart=reliability_chart,
        curves=curves,
        mistakes=_worst_classes(results, test, probabilities),
    )


def _overall(results: Results) -> Table:
    measures = [measure for measure in MEASURES if getattr(results.final, measure) is not None]
    rows = []
    for block, scores in results.test_blocks().items():
        rows.append([TITLES[block], *(number(getattr(scores, measure), measure) for measure in measures)])
    return Table(["test", *(MEASURES[measure] for measure in measures)], rows)


def _per_class(results: Results) -> Table:
    scores = results.final.per_class
    rows = []
    for label in by_size(results.train_counts):
        counts = [results.train_counts[label], scores.support[label]]
        fractions = [scores.precision[label], scores.recall[label], scores.f1[label]]
        rows.append([results.classes[label], *map(str, counts), *map(number, fractions)])
    return Table(["class", "training images", "test images", "precision", "recall", "F1"], rows)


def _worst_classes(results: Results, test: ImageSet, probabilities: Probabilities) -> list[WorstClass]:
    recall = results.final.per_class.recall
    imperfect = [label for label in results.final.classes_by_recall() if recall[label] != 1]
    worst = []
    for label in imperfect[:WORST_CLASSES]:
        rows = np.flatnonzero(test.labels == label)
        chances = probabilities(rows)
        guess, confidence = chances.argmax(1), chances.max(1)
        most_confident_first = np.argsort(-confidence, kind="stable")
        wrong = most_confident_first[guess[most_confident_first] != label][:MISTAKES]
        pictures = [
            Mistake(_png(pixels), results.classes[guess[index]], number(confidence[index]))
            for index, pixels in zip(wrong, test.images(rows[wrong]), strict=True)
        ]
        worst.append(WorstClass(results.classes[label], number(recall[label]), pictures))
    return worst


def _png(pixels: np.ndarray) -> str:
    is_grey = pixels.shape[2] == 1
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
