"""A group: the runs that differ only in their seed, and what can be said of them together."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from tailfocus.config.settings import Config
from tailfocus.metrics.results import Results
from tailfocus.report.labels import as_text


class Spread(NamedTuple):
    """A figure's mean and standard deviation over seeds. None where there are too few."""

    mean: float | None
    deviation: float | None


class Difference(NamedTuple):
    """The mean of the differences between runs of the same seed, with its 95% confidence interval."""

    mean: float
    low: float | None
    high: float | None
    pairs: int


@dataclass(eq=False)
class Group:
    """Runs with the same settings on the same data."""

    settings: Config  # flat, with options by name
    data: str  # the splits' fingerprint
    runs: dict[int, Results] = field(default_factory=dict)  # by seed
    shown: Config = field(default_factory=dict)  # the settings that set it apart from the other groups
    baseline: "Group | None" = None

    @property
    def label(self) -> str:
        """Such as "loss=focal loss.gamma=2"."""
        return " ".join(f"{key}={as_text(value)}" for key, value in self.shown.items()) or "plain"

    def values(self, name: str, block: str | None = None) -> dict[int, float]:
        """By seed, where it is defined: a field of the results such as "score", or a measure of the given `block`."""
        found = {}
        for seed, results in self.runs.items():
            holder = results if block is None else getattr(results, block)
            if holder is not None and getattr(holder, name) is not None:
                found[seed] = getattr(holder, name)
        return found

    def spread(self, name: str, block: str | None = None) -> Spread:
        """Of `values`."""
        values = list(self.values(name, block).values())
        mean = statistics.fmean(values) if values else None
        deviation = statistics.stdev(values) if len(values) > 1 else None
        return Spread(mean, deviation)

    def difference(self, block: str) -> Difference | None:
        """In the balanced accuracy of `block`, from the baseline. None if they share no seed."""
        if self.baseline is None or self.baseline is self:
            return None
        ours = self.values("balanced_accuracy", block)
        theirs = self.baseline.values("balanced_accuracy", block)
        gaps = [ours[seed] - theirs[seed] for seed in sorted(ours.keys() & theirs.keys())]
        if not gaps:
            return None
        if len(gaps) == 1:
            return Difference(gaps[0], None, None, pairs=1)

        from scipy.special import stdtrit  # Student's t; scipy.stats takes half a second longer to import

        mean = statistics.fmean(gaps)
        standard_error = statistics.stdev(gaps) / math.sqrt(len(gaps))
        reach = float(stdtrit(len(gaps) - 1, 0.975)) * standard_error
        return Difference(mean, mean - reach, mean + reach, pairs=len(gaps))
