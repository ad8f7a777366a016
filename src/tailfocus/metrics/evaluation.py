"""Scoring a finished network: the correction is chosen on validation data, and then applied to any split."""

from collections.abc import Sequence
from typing import NamedTuple

from tailfocus.metrics.correction import TauChooser, calibrated
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.prior import log_prior
from tailfocus.metrics.results import Correction, Scores
from tailfocus.metrics.scores import score


class Validation(NamedTuple):
    """What validation data decided, and its own scores. All is None that there was no data for."""

    correction: Correction | None = None
    score: float | None = None
    raw: Scores | None = None
    adjusted: Scores | None = None


def validate(val: Outputs | None, train_counts: Sequence[int], chooser: TauChooser) -> Validation:
    """Choose tau and the temperature on `val`. Without it, only a tau that the user gave corrects."""
    if val is None and chooser.tau is None:
        return Validation()
    if val is None:
        return Validation(Correction(chooser.tau or 0.0, 1.0, "given"))
    correction, corrected_score = chooser.choose(val.logits, val.labels, train_counts)
    correction = calibrated(correction, val.logits, val.labels, train_counts)
    return Validation(correction, corrected_score, *raw_and_adjusted(val, train_counts, correction))


def raw_and_adjusted(
    outputs: Outputs, train_counts: Sequence[int], correction: Correction | None
) -> tuple[Scores, Scores | None]:
    """A split's scores before the correction and, if there is one, after it."""
    raw = score(outputs.logits, outputs.labels, train_counts)
    if correction is None:
        return raw, None
    corrected = correction.apply(outputs.logits, log_prior(train_counts))
    return raw, score(corrected, outputs.labels, train_counts)
