"""Trying a head's settings by a cross-validation inside its own training images."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from tailfocus.data.dealing import NO_FOLD, deal_folds
from tailfocus.data.sets import ImageSet
from tailfocus.head.linear import Linear, Scaling
from tailfocus.head.solving import CONVERGED, Loss, Problem

INNER_FOLDS = 3
ENOUGH_SCORED = 3000  # images; a large data set needn't use all its inner folds
ROUGHLY = 2e-4  # a tolerance that is enough to tell two settings apart


class Task(NamedTuple):
    """What a head is fitted for.

    Attributes:
        loss: With its class weights.
        start: The head to improve on: a blank one, or an earlier run's. The decay pulls towards it.
        correction: [C], what is subtracted from the logits afterwards to treat all classes alike.
    """

    loss: Loss
    start: Linear
    correction: Tensor


class Examples(NamedTuple):
    """Plain `features` [N, F], `labels` [N], and the `offsets` of `Problem`."""

    features: Tensor
    labels: Tensor
    offsets: Tensor

    def only(self, mask: np.ndarray) -> "Examples":
        """Those that `mask` [N] picks."""
        offsets = self.offsets if len(self.offsets) == 1 else self.offsets[mask]
        return Examples(self.features[mask], self.labels[mask], offsets)

    def narrowed(self, width: int) -> "Examples":
        """With only their first `width` features."""
        return self._replace(features=self.features[:, :width])


class Fitter:
    """Fits heads for the plain features of `examples`. Each starts from the last, and the first from `nearby`."""

    def __init__(self, examples: Examples, loss: Loss, nearby: Linear | None = None) -> None:
        self.scaling = Scaling.of(examples.features)
        self.problem = Problem(self.scaling.apply(examples.features), examples.labels, loss, examples.offsets)
        self.latest = None if nearby is None else self.scaling.taken_out_of(nearby)

    def fit(self, decay: float, tolerance: float = CONVERGED) -> Linear:
        """What to add to the offsets."""
        self.latest = self.problem.solve(decay, self.latest, tolerance)
        return self.scaling.folded_into(self.latest)


class InnerFold(NamedTuple):
    """Masks [N] of the images that fit a head, and of those that score it."""

    fits: np.ndarray
    scores: np.ndarray


def inner_folds(images: ImageSet, seed: int) -> list[InnerFold]:
    """Groups stay together here too. With too few images there may be none."""
    if images.groups is not None and len(np.unique(images.groups)) < INNER_FOLDS:
        return []
    fold_of = deal_folds(images, INNER_FOLDS, seed)
    # An earlier run's head knows the images that it trained on, so they only stand in for a class that has no others.
    is_new = np.full(len(images), True) if images.folds is None else images.folds != NO_FOLD
    may_score = is_new | ~np.isin(images.labels, images.labels[is_new])

    folds: list[InnerFold] = []
    for fold in range(INNER_FOLDS):
        fits = fold_of != fold
        is_learned = np.isin(images.labels, images.labels[fits])  # no setting finds a class that it never saw
        scores = ~fits & is_learned & may_score
        if scores.any() and sum(each.scores.sum() for each in folds) < ENOUGH_SCORED:
            folds.append(InnerFold(fits, scores))
    return folds


class Outcome(NamedTuple):
    """The held-out images' `balanced_log_loss`, and the head of each inner fold."""

    loss: float
    heads: list[Linear]


class Trial:
    """One set of features, cross-validated at any decay. `nearby` has a head for each fold to start from, or none."""

    def __init__(self, examples: Examples, folds: list[InnerFold], task: Task, nearby: Sequence[Linear] = ()) -> None:
        self.fitters = [Fitter(examples.only(fold.fits), task.loss, head) for fold, head in zip_longest(folds, nearby)]
        self.held_out = [examples.only(fold.scores) for fold in folds]
        self.correction = task.correction
        self.known: dict[float, Outcome] = {}

    def at(self, decay: float) -> Outcome:
        """Each decay is tried only once."""
        if decay not in self.known:
            heads = [fitter.fit(decay, ROUGHLY) for fitter in self.fitters]
            logits = []
            for head, held_out in zip(heads, self.held_out, strict=True):
                logits.append(head.logits(held_out.features).add_(held_out.offsets - self.correction))
            labels = torch.cat([held_out.labels for held_out in self.held_out])
            self.known[decay] = Outcome(balanced_log_loss(torch.cat(logits), labels), heads)
        return self.known[decay]


def balanced_log_loss(logits: Tensor, labels: Tensor) -> float:
    """The classes' mean cross-entropy of logits [N, C], at the temperature that suits them best.

    It ranks settings as balanced accuracy does, but a single image of a rare class sways it less.
    """
    scored, labels, counts = labels.unique(return_inverse=True, return_counts=True)
    logits = logits.index_select(1, scored)  # a class with no image here could only ever be the wrong answer
    weights = 1 / counts

    def at(log_temperature: float) -> float:
        return F.cross_entropy(logits * math.exp(-log_temperature), labels, weights).item()

    return float(minimize_scalar(at, bounds=(-4, 4), method="bounded", options={"xatol": 0.02}).fun)
