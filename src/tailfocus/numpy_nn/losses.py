"""Losses that give their value and their gradient at once."""

from abc import ABC, abstractmethod

import numpy as np


class Loss(ABC):
    """What a network's scores are trained on."""

    @abstractmethod
    def get_loss(self, scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean loss over the batch, and its gradient with respect to `scores`."""


class SoftmaxCrossEntropyLoss(Loss):
    """-log softmax(scores)_y, for scores [N, C] and integer labels [N]."""

    def get_loss(self, scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        scores, labels = np.asarray(scores), np.asarray(labels)
        if scores.ndim != 2 or not scores.size or labels.shape != scores.shape[:1] or labels.dtype.kind not in "iu":
            raise ValueError(f"need scores [N, C] and integer labels [N], not {scores.shape} and {labels.shape}")
        if labels.min() < 0 or labels.max() >= scores.shape[1]:
            raise ValueError(f"labels must be from 0 to {scores.shape[1] - 1}, not {labels.min()} to {labels.max()}")
        labelled = np.arange(len(labels)), labels
        shifted = scores - scores.max(1, keepdims=True)
        grad = np.exp(shifted)
        # The rivals are summed apart from the label, so that a tiny loss or gradient keeps its digits.
        own = grad[labelled]
        grad[labelled] = 0
        rivals = grad.sum(1)
        grad[labelled] = -rivals
        grad /= (own + rivals)[:, None] * len(labels)
        losses = np.log1p(own - 1 + rivals) - shifted[labelled]
        return float(losses.mean(dtype=np.float64)), grad
