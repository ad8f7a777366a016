"""How often the 95% intervals hold the truth, in seeded simulations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tailfocus.metrics.intervals import Sample, recall_intervals
from tailfocus.metrics.paired import paired_difference

TRIALS = 2000

# The groups of each class; the most images in a group; how alike a group's images fare, from 0 to 1.
DATA = {
    "ten rare images": ([300, 60, 10], 1, 0),
    "two classes": ([200, 10], 1, 0),
    "many images": ([500] * 10, 1, 0),
    "many tiny classes": ([3] * 60, 1, 0),
    "a long tail": ([200, 100, 50, 20, 10, 10, 5, 3], 1, 0),
    "copies": ([150, 30, 10], 6, 1),
    "near-copies": ([150, 30, 10], 6, 0.6),
    "loose groups": ([100, 40, 20], 10, 0.1),
}
every_kind = pytest.mark.parametrize("kind", DATA)


class Images:
    """Labels and groups, and uniform luck for each image, of which the share `alike` take their group's."""

    def __init__(self, rng, kind):
        counts, largest, self.alike = DATA[kind]
        sizes = rng.integers(1, largest + 1, sum(counts))
        self.rng, self.classes = rng, len(counts)
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self.labels = np.repeat(np.arange(len(counts)), counts)[self.groups]
        self.sample = Sample(self.labels, self.groups)

    def luck(self):
        own, shared = self.rng.random(len(self.labels)), self.rng.random(self.groups[-1] + 1)[self.groups]
        return np.where(self.rng.random(len(own)) < self.alike**0.5, shared, own)


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def recall_coverage(kind):
    rng, held = np.random.default_rng(0), []
    for _ in range(TRIALS):
        images = Images(rng, kind)
        truth = rng.uniform(0.3, 0.99, images.classes)
        found = recall_intervals(images.sample, images.luck() < truth[images.labels])
        rarest, largest = holds(found.by_class[-1], truth[-1]), holds(found.by_class[0], truth[0])
        held.append((rarest, largest, holds(found.balanced_accuracy, truth.mean())))
    return np.mean(held, 0)


def difference_coverage(kind, seeds):
    """Two methods that mostly find the same images hard. With several seeds, each run is also luckier or not."""
    rng, held = np.random.default_rng(0), []
    for _ in range(TRIALS):
        images = Images(rng, kind)
        truths = rng.uniform(0.3, 0.9, images.classes) + rng.uniform(-0.05, 0.05, (2, images.classes))
        hardness = images.luck()

        def run(truth, images=images, hardness=hardness):
            is_redrawn = images.luck() < 0.4
            luck_of_training = rng.normal(0, 0.01) * (seeds > 1)
            return np.where(is_redrawn, images.luck(), hardness) < truth[images.labels] + luck_of_training

        gains = np.array([run(truths[0]).astype(float) - run(truths[1]) for _ in range(seeds)])
        held.append(holds(paired_difference(images.sample, gains), (truths[0] - truths[1]).mean()))
    return np.mean(held)


@every_kind
def test_recall_and_balanced_accuracy_hold_the_truth_92_to_98_times_in_100(kind):
    assert recall_coverage(kind) == pytest.approx([0.95] * 3, abs=0.03)


@every_kind
@pytest.mark.parametrize("seeds", [1, 3])
def test_a_difference_holds_the_truth_92_to_98_times_in_100(kind, seeds):
    assert difference_coverage(kind, seeds) == pytest.approx(0.95, abs=0.03)


def test_groups_that_span_classes_hold_it_too():
    rng, held = np.random.default_rng(0), []
    for _ in range(TRIALS):
        photographers = np.repeat(np.arange(60), rng.integers(1, 30, 60))
        labels, truth = rng.integers(8, size=len(photographers)), rng.uniform(0.3, 0.99, 8)
        luck = np.where(rng.random(len(labels)) < 0.5, rng.random(60)[photographers], rng.random(len(labels)))
        held.append(holds(recall_intervals(Sample(labels, photographers), luck < truth[labels])[1], truth.mean()))
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


@given(st.integers(1, 40), st.floats(0, 1), st.integers(1, 5))
def test_it_is_scipys_wilson_interval_however_often_each_image_is_copied(count, share, copies):
    hits = round(share * count)
    correct, groups = np.repeat(np.arange(count) < hits, copies), np.repeat(np.arange(count), copies)
    (found,), _ = recall_intervals(Sample(np.zeros(len(groups), int), groups), correct)
    assert found == pytest.approx(stats.binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-6)


def test_with_many_images_and_one_seed_a_difference_is_the_paired_t_interval():
    gains = np.random.default_rng(0).choice([-1.0, 0, 1], 5000, p=[0.1, 0.75, 0.15])
    found = paired_difference(Sample(np.zeros(5000, int)), gains[None])
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval(), abs=1e-4)


def test_seeds_that_agree_leave_the_luck_of_the_images():
    gains = np.tile(np.arange(250) < 1, (2, 1)).astype(float)
    found = paired_difference(Sample(np.arange(250) % 2), gains)
    assert found.low < 0 < found.mean == 0.004 < found.high
