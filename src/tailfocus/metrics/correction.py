"""Choosing the prior correction on validation data: first its strength tau, then the temperature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from tailfocus.errors import BadInput
from tailfocus.metrics.prior import log_prior
from tailfocus.metrics.results import Correction
from tailfocus.metrics.scores import balanced_accuracy, in_blocks

TAUS = [step / 10 for step in range(21)]
MIN_PER_CLASS = 10  # validation images of every class, to choose tau and the epoch
MIN_FOR_TEMPERATURE = 20  # validation images in all


def enough_to_choose(labels: Tensor, num_classes: int) -> bool:
    """Whether validation `labels` [N] have enough images of every class for a choice to be more than luck."""
    return bool(labels.bincount(minlength=num_classes).min() >= MIN_PER_CLASS)


class Choice(NamedTuple):
    """A correction, and the balanced accuracy that it gives on the images that chose it."""

    correction: Correction
    score: float


@dataclass(frozen=True)
class TauChooser:
    """Chooses tau on validation data.

    Args:
        default: Taken where there is too little data. Of equally good values, the nearest to it wins.
        tau: A value to take whatever the data says.
    """

    default: float = 1.0
    tau: float | None = None

    def __post_init__(self) -> None:
        if self.tau is not None and not 0 <= self.tau < math.inf:
            raise BadInput(f"tau must be a finite number of at least 0, or null, not {self.tau}")

    def choose(self, logits: Tensor, labels: Tensor, train_counts: Sequence[int]) -> Choice:
        """For validation logits [N, C] and labels [N]. The temperature is left at 1."""
        prior = log_prior(train_counts)
        if self.tau is not None:
            candidates = [Correction(self.tau, 1.0, "given")]
        elif enough_to_choose(labels, len(prior)):
            candidates = [Correction(tau, 1.0, "validation") for tau in TAUS]
        else:
            candidates = [Correction(self.default, 1.0, "default")]

        def tried(correction: Correction) -> Choice:
            predicted = [correction.apply(block, prior).argmax(1) for block, _ in in_blocks(logits, labels)]
            return Choice(correction, balanced_accuracy(torch.cat(predicted), labels, len(prior)))

        def merit(choice: Choice) -> tuple[float, float]:
            return round(choice.score, 12), -abs(choice.correction.tau - self.default)

        return max(map(tried, candidates), key=merit)


def calibrated(correction: Correction, logits: Tensor, labels: Tensor, train_counts: Sequence[int]) -> Correction:
    """`correction` with the temperature that suits validation logits [N, C] and labels [N]."""
    shifted = replace(correction, temperature=1.0).apply(logits, log_prior(train_counts))
    return replace(correction, temperature=fit_temperature(shifted, labels))


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of `logits` [N, C] that makes `labels` [N] likeliest, or 1 if there are too few to tell."""
    if len(labels) < MIN_FOR_TEMPERATURE:
        return 1.0
    # A flawless validation set would send the temperature to 0. Smoothing counts one unseen mistake.
    smoothing = 1 / (len(labels) + 1)

    def loss(log_temperature: float) -> float:
        total = 0.0
        for block, block_labels in in_blocks(logits, labels):
            scaled = block.double() * math.exp(-log_temperature)
            total += F.cross_entropy(scaled, block_labels, reduction="sum", label_smoothing=smoothing).item()
        return total

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 1e-3})
    return math.exp(best.x)
