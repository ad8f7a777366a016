"""Learning-rate schedules, in fractions of training. They have no state, so there is nothing to restore."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Rises linearly for the fraction `warmup`, then follows `decay`."""

    warmup: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.warmup < 1:
            raise ValueError(f"warmup is a fraction of training, at least 0 and below 1, not {self.warmup}")

    def factor(self, step: int, total: int) -> float:
        if step < self.warmup * total:
            return min(1.0, (step + 1) / (self.warmup * total))
        return self.decay(step / total)

    def decay(self, progress: float) -> float:
        raise NotImplementedError


class Linear(Schedule):
    def decay(self, progress: float) -> float:
        return (1 - progress) / (1 - self.warmup)


class Cosine(Schedule):
    def decay(self, progress: float) -> float:
        return (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2


@dataclass(frozen=True)
class Steps(Schedule):
    """Multiplies the rate by `drop` at each of the fractions `milestones`."""

    milestones: Sequence[float] = (0.8, 0.9)
    drop: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 < fraction <= 1 for fraction in (*self.milestones, self.drop)):
            raise ValueError(f"milestones and drop must be above 0 and at most 1, not {self.milestones}, {self.drop}")

    def decay(self, progress: float) -> float:
        return self.drop ** sum(progress >= milestone for milestone in self.milestones)
