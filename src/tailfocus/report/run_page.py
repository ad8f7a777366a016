"""`report.html`: one file that opens offline."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from tailfocus.data.sets import ImageSet
from tailfocus.report import run_charts
from tailfocus.report.charts import by_size, styled, svg
from tailfocus.report.pages import render
from tailfocus.report.text import MEASURES, TAU_SOURCES, number

WORST_CLASSES, MISTAKES = 5, 8

Probabilities = Callable[[np.ndarray], np.ndarray]  # of the test images at these positions


def run_page(
    name: str,
    command: str,
    metrics: dict[str, Any],
    history: list[dict[str, Any]],
    test: ImageSet,
    probabilities: Probabilities,
) -> str:
    blocks = {block: title for block, (title, _) in run_charts.VERSIONS.items() if block in metrics}
    final, selected = [*blocks][-1], metrics["selected_epoch"]
    (_, raw), (_, corrected) = run_charts.VERSIONS.values()
    with styled():
        curves = [svg(run_charts.learning_curve(history, selected, {"train/loss": ("training", raw)}, "loss", 1))]
        if "val" in metrics:
            lines = {"val/balanced_accuracy": ("raw", raw), "val/score": ("corrected", corrected)}
            curves.append(svg(run_charts.learning_curve(history, selected, lines, "val balanced accuracy (%)", 100)))
        charts = {
            "recall": svg(run_charts.recall_by_class(metrics)),
            "confusion": svg(run_charts.confusion(metrics, final)) if "confusion" in metrics[final] else None,
            "reliability": svg(run_charts.reliability(metrics)),
        }
    keys = [key for key in MEASURES if metrics[final][key] is not None]
    overall = [[title, *(number(metrics[block][key], key) for key in keys)] for block, title in blocks.items()]
    scores = metrics[final]["per_class"]
    per_class = [
        [metrics["classes"][c], metrics["train_counts"][c], scores["support"][c]]
        + [number(scores[key][c]) for key in ("precision", "recall", "f1")]
        for c in by_size(metrics["train_counts"])
    ]
    return render(
        "run.html",
        name=name,
        command=command,
        metrics=metrics,
        tau_sources=TAU_SOURCES,
        final=blocks[final],
        overall=(["test", *(MEASURES[key] for key in keys)], overall),
        per_class=(["class", "training images", "test images", "precision", "recall", "F1"], per_class),
        charts=charts,
        curves=curves,
        mistakes=_mistakes(metrics["classes"], scores["recall"], test, probabilities),
    )


def _mistakes(classes: list[str], recall: list[Any], test: ImageSet, probabilities: Probabilities) -> list[Any]:
    imperfect = [c for c in range(len(classes)) if recall[c] is not None and recall[c] < 1]
    found = []
    for c in sorted(imperfect, key=recall.__getitem__)[:WORST_CLASSES]:
        rows = np.flatnonzero(test.labels == c)
        chances = probabilities(rows)
        guess, confidence = chances.argmax(1), chances.max(1)
        wrong = [i for i in np.argsort(-confidence, kind="stable") if guess[i] != c][:MISTAKES]
        pictures = [
            {
                "png": _png(test.images(rows[i : i + 1])[0]),
                "guess": classes[guess[i]],
                "confidence": number(confidence[i]),
            }
            for i in wrong
        ]
        found.append({"name": classes[c], "recall": number(recall[c]), "pictures": pictures})
    return found


def _png(pixels: np.ndarray) -> str:
    image, buffer = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), io.BytesIO()
    image.thumbnail((112, 112))
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
