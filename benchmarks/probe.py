"""The probe on many images and many classes."""

import math
import time

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import TRAIN, heading, peak_memory, row, timed
from tailfocus.cli.allocator import keep_freed_memory
from tailfocus.head.linear import Scaling
from tailfocus.head.solving import Problem

SIZES = [(20_000, 10), (200_000, 10), (20_000, 1000), (200_000, 1000)]  # images and classes
WIDTH = 384  # of the default backbone's features
DECAY = 0.0625


def long_tailed(count, classes, rng):
    """Labels whose largest class has about 20 times the images of the smallest, which has at least 5."""
    shares = 20.0 ** -np.linspace(0, 1, classes)
    drawn = rng.choice(classes, count - 5 * classes, p=shares / shares.sum())
    return np.concatenate([np.arange(classes).repeat(5), drawn])


def simulated_features(count, classes):
    """Overlapping clusters. As in a backbone's features, some directions vary far more than others."""
    rng = np.random.default_rng([count, classes])
    labels = long_tailed(count, classes, rng)
    centres = 0.2 * rng.standard_normal((classes, WIDTH), np.float32)
    spread = np.arange(1, WIDTH + 1) ** -0.5
    rotation, _ = np.linalg.qr(rng.standard_normal((WIDTH, WIDTH)))
    points = centres[labels] + rng.standard_normal((count, WIDTH), np.float32)
    features = torch.from_numpy(points @ (spread[:, None] * rotation).astype(np.float32))
    return Scaling.of(features).apply(features), torch.from_numpy(labels)


def heads(options):
    """Both minimise the same objective, in float32. scikit-learn has its default tolerance."""
    keep_freed_memory()
    columns = "Ours (s)", "scikit-learn (s)", "Speed-up", "Our objective", "Its objective"
    heading(f"One head on {WIDTH} features, with cross-entropy", "Images", "Classes", *columns)
    for count, classes in SIZES:
        features, labels = simulated_features(count, classes)
        start = time.perf_counter()
        ours = Problem(features, labels, F.cross_entropy, torch.zeros(1, classes)).solve(DECAY)
        our_seconds = time.perf_counter() - start

        start = time.perf_counter()
        peer = LogisticRegression(C=1 / (DECAY * math.log(classes)), max_iter=1000).fit(features.numpy(), labels)
        peer_seconds = time.perf_counter() - start

        theirs = torch.from_numpy(peer.coef_).float(), torch.from_numpy(peer.intercept_).float()
        objectives = [f"{objective(features, labels, *head):.5f}" for head in (ours, theirs)]
        row(f"{count:,}", f"{classes:,}", our_seconds, peer_seconds, peer_seconds / our_seconds, *objectives)


def objective(features, labels, weight, bias):
    relative_loss = F.cross_entropy(F.linear(features, weight, bias), labels) / math.log(len(bias))
    return relative_loss + DECAY / (2 * len(labels)) * weight.square().sum()


def write_arrays(file, count, classes):
    """Pictures of 32 x 32. Each class has a coarse pattern of its own, under noise that keeps them from being twins."""
    rng = np.random.default_rng([count, classes])
    labels = long_tailed(count, classes, rng)
    patterns = rng.integers(128, size=(classes, 4, 4, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    noise = rng.integers(128, size=(count, 16, 16, 3), dtype=np.uint8).repeat(2, 1).repeat(2, 2)
    np.savez(file, x=patterns[labels] + noise, y=labels)


def probe(options):
    """A small backbone and one split, so that all else shows: twins, the cache, the choice of a decay, the report."""
    small = "model.name=resnet18.a1_in1k model.patches=false data.size=32 data.folds=null data.test_fraction=0.1"
    command = [*TRAIN, "experiment=probe", "data=arrays", "data.root=probe.npz", *small.split()]
    heading("`experiment=probe`", "Images", "Classes", "First run (s)", "A further run (s)", "Its own memory (MB)")
    for count, classes in SIZES:
        write_arrays("probe.npz", count, classes)
        first = timed(*command)
        further = peak_memory(*command, "loss=ce")
        row(f"{count:,}", f"{classes:,}", first.seconds, further.seconds, further.own_megabytes)
