"""Classifier re-training (Kang et al. 2020): a new linear head on frozen features."""

import numpy as np

from tailfocus.numpy_nn.layers import Linear
from tailfocus.numpy_nn.losses import SoftmaxCrossEntropyLoss

MOMENTUM = 0.9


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
    """SGD with momentum on batches in which every class is equally likely.

    Args:
        features: [N, F].
        labels: [N]. Every class needs an image.
        seed: Of the batches.
        steps, lr, weight_decay, batch_size: The recipe. The rate falls to 0 in a straight line.
    """
    rng = np.random.default_rng(seed)
    counts = np.bincount(labels)
    num_classes = len(counts)
    by_class = np.argsort(labels, kind="stable")
    first_of_class = np.cumsum(counts) - counts

    # Features of mean 0 and length 1 let one rate and decay suit every backbone.
    centre = features.mean(0)
    scale = np.sqrt(features.var(0).sum()) + 1e-12

    head = Linear(features.shape[1], num_classes, rng)
    head.W[:] = 0  # the problem is convex, so random weights would only be noise to unlearn
    criterion = SoftmaxCrossEntropyLoss()
    velocities = [np.zeros_like(head.W), np.zeros_like(head.b)]
    for step in range(steps):
        classes = rng.integers(num_classes, size=batch_size)
        rows = by_class[first_of_class[classes] + rng.integers(counts[classes])]
        logits = head.forward((features[rows] - centre) / scale)
        _, logits_gradient = criterion.get_loss(logits, classes)
        _, pairs = head.backward(logits_gradient)

        rate = lr * (1 - step / steps)
        for velocity, (parameter, gradient) in zip(velocities, pairs, strict=True):
            # A class has 1 / C of a batch, so multiplying by C keeps its step the same for any C.
            velocity[:] = MOMENTUM * velocity + num_classes * gradient + weight_decay * parameter
            parameter -= rate * velocity

    # Fold the centring and scaling into the layer, so that it takes the features as they are.
    head.W /= scale
    head.b -= centre @ head.W
    return head
