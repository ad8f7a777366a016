"""Choosing the prior correction's tau, and the temperature, on validation data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from tailfocus.metrics.prior import log_prior
from tailfocus.metrics.scores import blocks, recalls

TAUS = [step / 10 for step in range(21)]
MIN_PER_CLASS = 10  # validation images of every class, to choose tau and the epoch
MIN_FOR_TEMPERATURE = 20  # validation images in all


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    if len(labels) < MIN_FOR_TEMPERATURE:
        return 1.0
    # A flawless validation set would send the temperature to 0. Smoothing counts one unseen mistake.
    smoothing = 1 / (len(labels) + 1)

    def loss(log_temperature: float) -> float:
        scale = math.exp(-log_temperature)
        return sum(
            F.cross_entropy(x.double() * scale, y, reduction="sum", label_smoothing=smoothing).item()
            for x, y in blocks(logits, labels)
        )

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 1e-3}).x)


@dataclass(frozen=True)
class Chooser:
    """Chooses tau: the user's if given, else on validation data if there is enough, else the `default`."""

    train_counts: Sequence[int]
    val_counts: Sequence[int]
    default: float
    tau: float | None = None

    def __post_init__(self) -> None:
        if self.tau is not None and not 0 <= self.tau < math.inf:
            raise ValueError(f"tau must be a finite number of at least 0, or null, not {self.tau}")

    @property
    def enough(self) -> bool:
        return min(self.val_counts) >= MIN_PER_CLASS

    @property
    def source(self) -> str:
        return "given" if self.tau is not None else "validation" if self.enough else "default"

    def choose(self, logits: Tensor, labels: Tensor) -> tuple[float, float]:
        """Tau, and the balanced accuracy with it. Of equally good ones, the nearest to the default."""
        candidates = [self.tau] if self.tau is not None else TAUS if self.enough else [self.default]
        prior, parts = log_prior(self.train_counts), blocks(logits)

        def accuracy(tau: float) -> float:
            predicted = torch.cat([x.sub(prior, alpha=tau).argmax(1) for (x,) in parts])
            return recalls(predicted, labels, len(prior)).nanmean().item()

        scores = {tau: accuracy(tau) for tau in candidates}
        best = max(scores, key=lambda tau: (round(scores[tau], 12), -abs(tau - self.default)))
        return best, scores[best]
