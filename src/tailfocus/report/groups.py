"""A group: the runs that differ only in their seed, and what can be said of them together."""

import statistics
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailfocus.config.settings import Config
from tailfocus.metrics.intervals import Interval, Sample, recall_intervals
from tailfocus.metrics.paired import Difference, paired_difference
from tailfocus.metrics.results import Results
from tailfocus.report.labels import as_text
from tailfocus.runs.predictions import Predictions


class Spread(NamedTuple):
    """A figure's mean and standard deviation over seeds. None where there are too few."""

    mean: float | None
    deviation: float | None


@dataclass(eq=False)
class Group:
    """Runs with the same settings on the same data."""

    settings: Config  # flat, with options by name
    data: str  # the splits' fingerprint
    runs: dict[int, Results] = field(default_factory=dict)  # by seed
    predictions: dict[int, Predictions] = field(default_factory=dict)  # by seed, on the reported split
    shown: Config = field(default_factory=dict)  # the settings that set it apart from the other groups
    baseline: "Group | None" = None

    @property
    def label(self) -> str:
        """Such as "loss=focal loss.gamma=2"."""
        return " ".join(f"{key}={as_text(value)}" for key, value in self.shown.items()) or "plain"

    @property
    def split(self) -> str:
        """The split that its figures are on: "test", or "val" if there is none."""
        return next(iter(self.runs.values())).reported_split

    def values(self, name: str, adjusted: bool | None = None) -> dict[int, float]:
        """By seed, where it is defined: a field of the results such as "score", or a raw or `adjusted` measure."""
        found = {}
        for seed, results in self.runs.items():
            holder = results
            if adjusted is not None:
                holder = getattr(results, f"{self.split}_adjusted" if adjusted else self.split)
            if holder is not None and getattr(holder, name) is not None:
                found[seed] = getattr(holder, name)
        return found

    def spread(self, name: str, adjusted: bool | None = None) -> Spread:
        """Of `values`."""
        values = list(self.values(name, adjusted).values())
        mean = statistics.fmean(values) if values else None
        deviation = statistics.stdev(values) if len(values) > 1 else None
        return Spread(mean, deviation)

    def interval(self, adjusted: bool) -> Interval | None:
        """The 95% interval of a run's balanced accuracy over the luck of the images, averaged over the seeds."""
        if not self.predictions or not self.values("balanced_accuracy", adjusted):
            return None
        by_seed = [recall_intervals(self._sample, self._correct(seed, adjusted)) for seed in self.predictions]
        low, high = np.mean([each.balanced_accuracy for each in by_seed], axis=0).tolist()
        return Interval(low, high)

    def difference(self, adjusted: bool) -> Difference | None:
        """From the baseline, unless this is it or has no such scores."""
        if self.baseline is None or self.baseline is self or not self.values("balanced_accuracy", adjusted):
            return None
        return self.difference_from(self.baseline, adjusted)

    def difference_from(self, other: "Group", adjusted: bool) -> Difference | None:
        """In balanced accuracy, paired by seed and by image. None if they have no seed in common."""
        seeds = sorted(self.predictions.keys() & other.predictions.keys())
        if not seeds:
            return None
        gains = np.array([self._correct(seed, adjusted) - other._correct(seed, adjusted) for seed in seeds])
        coarser = min(self._sample, other._sample, key=lambda sample: sample.groups.sum())  # the more cautious
        return paired_difference(coarser, gains)

    @cached_property
    def _sample(self) -> Sample:
        any_run = next(iter(self.predictions.values()))
        return Sample(any_run.labels, any_run.groups)

    def _correct(self, seed: int, adjusted: bool) -> np.ndarray:
        run = self.predictions[seed]
        predicted = run.predicted_adjusted if adjusted else run.predicted
        return (predicted == run.labels).astype(float)
