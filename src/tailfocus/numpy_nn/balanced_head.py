"""Classifier re-training (Kang et al. 2020): a new linear head on frozen features."""

import numpy as np

from tailfocus.numpy_nn.layers import Linear
from tailfocus.numpy_nn.losses import SoftmaxCrossEntropyLoss


def fit_balanced_head(
    features: np.ndarray,
    labels: np.ndarray,
    *,
    seed: int,
    steps: int,
    lr: float,
    weight_decay: float,
    batch_size: int,
) -> Linear:
    """SGD with momentum on batches in which every class is equally likely. Every class needs an image."""
    rng = np.random.default_rng(seed)
    counts, by_class = np.bincount(labels), np.argsort(labels, kind="stable")
    first = np.cumsum(counts) - counts
    # Features of mean 0 and length 1 let one rate and decay suit every backbone.
    centre = features.mean(0)
    scale = np.sqrt(features.var(0).sum()) + 1e-12
    head, criterion = Linear(features.shape[1], len(counts), rng), SoftmaxCrossEntropyLoss()
    head.W[:] = 0  # the problem is convex, so random weights would only be noise to unlearn
    velocities = [np.zeros_like(head.W), np.zeros_like(head.b)]
    for step in range(steps):
        classes = rng.integers(len(counts), size=batch_size)
        batch = features[by_class[first[classes] + rng.integers(counts[classes])]]
        _, grad = criterion.get_loss(head.forward((batch - centre) / scale), classes)
        for velocity, (parameter, gradient) in zip(velocities, head.backward(grad)[1], strict=True):
            # A class has 1 / C of a batch, so this keeps its step the same for any C.
            velocity[:] = 0.9 * velocity + len(counts) * gradient + weight_decay * parameter
            parameter -= lr * (1 - step / steps) * velocity
    head.W /= scale
    head.b -= centre @ head.W
    return head
