"""Scoring a finished network: the correction on validation data first, then the test split, once."""

from typing import Any

import torch
from torch import Tensor

from tailfocus.data.sets import Splits
from tailfocus.inference import outputs
from tailfocus.metrics.correction import MIN_PER_CLASS, Chooser, fit_temperature
from tailfocus.metrics.prior import correct
from tailfocus.metrics.scores import score
from tailfocus.models.network import Network


def both_scores(split: str, logits: Tensor, labels: Tensor, counts: list[int], correction: Any) -> dict[str, Any]:
    """The blocks `split` and, if there is a correction, `split_adjusted`."""
    found = {split: score(logits, labels, counts)}
    if correction:
        corrected = correct(logits, counts, correction["tau"], correction["temperature"])
        found[f"{split}_adjusted"] = score(corrected, labels, counts)
    return found


def final_results(
    network: Network, data: Splits, chooser: Chooser, device: torch.device
) -> tuple[dict[str, Any], Tensor]:
    """Most of `metrics.json`, and the raw test logits."""
    network, counts = network.to(device).eval(), data.counts()
    metrics: dict[str, Any] = {
        "classes": data.classes,
        "train_counts": counts,
        "input_shape": list(data.shape),
        "cosine_scale": getattr(network.head, "scale", None),
        "correction": None,
        "score": None,
        "selection": _selection(chooser),
    }
    if val := data.sets.get("val"):
        logits, labels = outputs(network, val), torch.from_numpy(val.labels)
        tau, metrics["score"] = chooser.choose(logits, labels)
        temperature = fit_temperature(correct(logits, counts, tau), labels)
        metrics["correction"] = {"tau": tau, "temperature": temperature, "source": chooser.source}
        metrics |= both_scores("val", logits, labels, counts, metrics["correction"])
    elif chooser.tau is not None:
        metrics["correction"] = {"tau": chooser.tau, "temperature": 1.0, "source": chooser.source}
    test = data.sets["test"]
    logits = outputs(network, test)
    return metrics | both_scores("test", logits, torch.from_numpy(test.labels), counts, metrics["correction"]), logits


def _selection(chooser: Chooser) -> str:
    if chooser.enough:
        return "the best on validation data"
    if any(chooser.val_counts):
        return f"the last, since a class has fewer than {MIN_PER_CLASS} validation images: too few to choose on"
    return "the last, since there is no validation data"
