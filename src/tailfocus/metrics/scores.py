"""One block of `metrics.json`. An undefined score is None, and stays out of averages."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_calibration_error, multiclass_confusion_matrix

MAX_DENSE_CLASSES = 1000  # above it there is no confusion matrix
BINS = 15
BLOCK = 2**22  # logits at a time, so that a large split isn't copied whole

Scores = dict[str, Any]


def recalls(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """NaN for a class with no images."""
    hits = labels[predicted == labels].bincount(minlength=num_classes)
    return hits.double() / labels.bincount(minlength=num_classes)


def blocks(logits: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
    rows = max(1, BLOCK // logits.shape[1])
    return list(zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True))


def score(logits: Tensor, labels: Tensor, train_counts: Sequence[int], confusion: bool = True) -> Scores:
    """Probabilities are softmax(logits). For a sigmoid head that is each class's odds over the sum of the odds."""
    classes = logits.shape[1]
    if not logits.sum().isfinite():  # they would still give an ordinary-looking accuracy
        raise FloatingPointError("the network's outputs are NaN or infinite; lower optimizer.lr")
    predicted, confidence, nll = (torch.cat(parts) for parts in zip(*map(_read, blocks(logits, labels)), strict=True))
    correct = predicted == labels
    support, claimed, hits = (part.bincount(minlength=classes) for part in (labels, predicted, labels[correct]))
    recall = recalls(predicted, labels, classes)
    f1 = (2 * hits.double() / (support + claimed)).masked_fill(support == 0, torch.nan)
    counts = torch.tensor(train_counts)
    scores = {
        "accuracy": correct.double().mean(),
        "balanced_accuracy": recall.nanmean(),
        "macro_f1": f1.nanmean(),
        "many": recall[counts > 100].nanmean(),
        "medium": recall[(counts >= 20) & (counts <= 100)].nanmean(),
        "few": recall[counts < 20].nanmean(),
        "worst_class": recall[support > 0].min(),
        "nll": nll.double().mean(),
        # torchmetrics would give a confidence of exactly 1 a bin of its own.
        "ece": binary_calibration_error(confidence.clamp(max=1 - 1e-7), correct, BINS, validate_args=False),
        "per_class": {"precision": hits.double() / claimed, "recall": recall, "f1": f1, "support": support},
        "reliability": _reliability(confidence, correct),
    }
    if confusion and classes <= MAX_DENSE_CLASSES:
        scores["confusion"] = multiclass_confusion_matrix(predicted, labels, classes, validate_args=False)
    return _plain(scores)


def _read(block: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
    logits, labels = block
    log_p = logits.log_softmax(1)
    return logits.argmax(1), log_p.amax(1).exp(), F.nll_loss(log_p, labels, reduction="none")


def _reliability(confidence: Tensor, correct: Tensor) -> dict[str, Tensor]:
    bins = (confidence * BINS).long().clamp(max=BINS - 1)
    count = bins.bincount(minlength=BINS)
    return {
        "count": count,
        "confidence": bins.bincount(confidence.double(), BINS) / count,
        "accuracy": bins.bincount(correct.double(), BINS) / count,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Tensor):
        return _plain(value.tolist()) if value.is_floating_point() else value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if value == value else None
