"""Choosing a head's decay and features, and fitting it with those.

Images that will score the head take no part in this, so the choice can't flatter that score.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from tailfocus.data.sets import ImageSet
from tailfocus.head.linear import Linear
from tailfocus.head.trials import Examples, Fitter, InnerFold, Task, Trial, inner_folds

DECAYS = [0.0625 * 4.0**step for step in range(-5, 6)]
MIDDLE = len(DECAYS) // 2  # where the search starts
WORTH_A_STEP = 0.005  # of the loss. A smaller gain hardly moves a score, and a weak decay is slow to fit.


class FittedHead(NamedTuple):
    """A head for the plain features, and what was chosen for it."""

    linear: Linear
    decay: float
    with_patches: bool


def fit_head(
    features: Tensor, images: ImageSet, task: Task, pooled_width: int, decay: float | None = None, seed: int = 0
) -> FittedHead:
    """Choose the settings, then fit on all the images.

    Args:
        features: [N, F], of `images`.
        images: The training images, for their labels and groups.
        task: The loss.
        pooled_width: The first so many features describe the whole image. The rest, of its patches, are on trial.
        decay: The strength of the regularisation, or None to choose it.
        seed: Deals the inner folds.
    """
    labels = torch.from_numpy(images.labels).to(features.device)
    is_blank = not task.start.weight.any()
    offsets = task.start.logits(features[:1] if is_blank else features)  # a blank head says the same of every image
    examples = Examples(features, labels, offsets)

    settings = _choose(examples, inner_folds(images, seed), task, pooled_width, decay)
    fitter = Fitter(examples.narrowed(settings.width), task.loss, settings.nearby)
    change = fitter.fit(settings.decay).widened(features.shape[1])
    head = Linear(task.start.weight + change.weight, task.start.bias + change.bias)
    return FittedHead(head, settings.decay, with_patches=settings.width > pooled_width)


class _Settings(NamedTuple):
    """The decay, how many of the features to use, and a rough head with these settings, if the choice left one."""

    decay: float
    width: int
    nearby: Linear | None


def _choose(
    examples: Examples, folds: list[InnerFold], task: Task, pooled_width: int, decay: float | None
) -> _Settings:
    all_width = examples.features.shape[1]
    has_patches = pooled_width < all_width
    is_all_given = decay is not None and not has_patches
    if is_all_given or not folds:
        return _Settings(decay or DECAYS[MIDDLE], pooled_width, nearby=None)

    trial = Trial(examples.narrowed(pooled_width), folds, task)
    decay = decay or _best_decay(trial)
    pooled = trial.at(decay)
    if has_patches:
        trial = Trial(examples, folds, task, nearby=[head.widened(all_width) for head in pooled.heads])
        with_patches = trial.at(decay)
        if with_patches.loss < pooled.loss:
            return _Settings(decay, all_width, with_patches.heads[0])
    return _Settings(decay, pooled_width, pooled.heads[0])


def _best_decay(trial: Trial) -> float:
    """Walk downhill from the middle of `DECAYS`, until the ground is nearly level."""
    best = MIDDLE
    for direction in (-1, 1):
        while 0 <= best + direction < len(DECAYS):
            here = trial.at(DECAYS[best]).loss
            there = trial.at(DECAYS[best + direction]).loss
            if here - there <= WORTH_A_STEP * here:
                break
            best += direction
    return DECAYS[best]
