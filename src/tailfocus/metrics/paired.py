"""The difference in balanced accuracy between two ways of labelling the same images. This file needs no torch."""

import math
from typing import NamedTuple

import numpy as np

from tailfocus.metrics.intervals import Sample

UNSEEN_DISAGREEMENTS = 1.0  # groups, shared out among the classes: agreeing on ten images isn't agreeing always


class Difference(NamedTuple):
    """A difference in balanced accuracy with its 95% interval, from so many `pairs` of runs."""

    mean: float
    low: float
    high: float
    pairs: int


def paired_difference(sample: Sample, gains: np.ndarray) -> Difference:
    """Over the luck of the images and, with several seeds, of training.

    Args:
        sample: The images.
        gains: [seeds, N]: 1 where only the one was right, -1 where only the other was, and 0 elsewhere.
    """
    from scipy.special import (  # chi-square and Student's t; scipy.stats takes half a second longer to import
        chdtri,
        stdtrit,
    )

    seeds = len(gains)
    mean_gains = gains.mean(0)
    mean = float(sample.means(mean_gains).mean())
    from_images = variance_of_gain(sample, mean_gains, unseen=UNSEEN_DISAGREEMENTS / seeds**2)
    free_groups = max(sample.groups.sum() - len(sample.classes), 1)
    reach = stdtrit(free_groups, 0.975) * math.sqrt(from_images)

    if seeds > 1:
        by_seed = [sample.means(each).mean() for each in gains]
        # Seeds also differ by flipping single images, and that much is in `from_images` already. A variance of few
        # seeds is more often too low than too high, so only the median of what the flips would give is taken off.
        flips = np.mean([variance_of_gain(sample, each - mean_gains, unseen=0) for each in gains]) / (seeds - 1)
        typical_flips = flips * chdtri(seeds - 1, 0.5) / (seeds - 1)
        from_seeds = max(0.0, float(np.var(by_seed, ddof=1) / seeds - typical_flips))
        reach = math.hypot(reach, stdtrit(seeds - 1, 0.975) * math.sqrt(from_seeds))
    return Difference(mean, max(-1.0, mean - float(reach)), min(1.0, mean + float(reach)), seeds)


def variance_of_gain(sample: Sample, gains: np.ndarray, unseen: float) -> float:
    """Of the gain in balanced accuracy that `gains` [N] add up to, over other draws of the images.

    It counts `unseen` more groups as disagreeing, so that it isn't 0 where a few images happen to agree.
    """
    classes = len(sample.classes)
    scatter = sample.scatter(gains)
    of_sums = scatter.across_classes * scatter.by_class + unseen / classes * sample.group_size**2
    return float(np.sum(of_sums / sample.images**2)) / classes**2
