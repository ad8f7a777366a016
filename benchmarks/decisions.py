"""What `--prior` and `--recall` achieve on real data: `python -m benchmarks.decisions RUN`.

RUN is a finished `experiment=probe` on image files, with folds.
This holds out each of RUN's folds in turn, and repeats the run on the rest, with folds of its own.
So thresholds and temperatures are judged on groups that had no say in them, and with the network that is shipped.
"""

import argparse
import csv
import tempfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar

import tailfocus
from benchmarks.measure import heading, row
from tailfocus.config.head import make_encoder, training_dtype
from tailfocus.data.sets import ImageSet
from tailfocus.metrics.decision import Decision
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.prior import log_prior
from tailfocus.metrics.results import Results
from tailfocus.metrics.scores import detailed_scores
from tailfocus.metrics.shares import equal_shares, image_weights
from tailfocus.metrics.thresholds import groups_needed
from tailfocus.runs import Run
from tailfocus.runs.deciding import decide
from tailfocus.runs.validation import stored_validation

RECALL = Fraction(9, 10)


class Trial(NamedTuple):
    """A run on all folds but one: what it found, its out-of-fold outputs, and those of its network on the last fold."""

    results: Results
    val: Outputs
    held_out: Outputs


def nested(run: Run, scratch: Path) -> None:
    pool = tailfocus.Predictor(run).own_data().sets["train"]
    trials = [without_fold(pool, run.results().classes, fold, scratch) for fold in np.unique(pool.folds)]
    promises(trials, count_groups=True)
    promises(trials, count_groups=False)
    calibration(trials)


def without_fold(pool: ImageSet, classes: list[str], fold: int, scratch: Path) -> Trial:
    others, held_out = pool[pool.folds != fold], pool[pool.folds == fold]
    table = scratch / f"{fold}.csv"
    with table.open("w", newline="") as file:
        rows = zip(others.names, np.take(classes, others.labels), others.groups, strict=True)
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    data = ["data=csv", f"data.root={table}", "data.group_column=group", "data.twins=false"]
    run = tailfocus.train("experiment=probe", *data, "logger=none", f"hydra.run.dir={scratch / str(fold)}")

    model = tailfocus.Predictor(run)
    assert model.classes == classes, "a class lies in a single fold"
    features = make_encoder(model.config, model.network)(held_out, training_dtype(model.config))  # from the cache
    outputs = Outputs(model.network.head(features).cpu(), torch.from_numpy(held_out.labels))
    return Trial(model.results, stored_validation(run, model.results).outputs, outputs)


def promises(trials: list[Trial], count_groups: bool) -> None:
    """Without `count_groups` the same classes get thresholds, but as if their images were independent."""
    classes = trials[0].results.classes
    caught, own, alarms, others, refused = np.zeros((5, len(classes)))
    for results, val, held_out in trials:
        groups = np.array([len(np.unique(val.groups[val.labels == label])) for label in range(len(classes))])
        has_enough = groups >= groups_needed(RECALL)
        refused += ~has_enough
        supported = np.flatnonzero(has_enough).tolist()
        decision = Decision(classes, results.train_counts, results.correction)
        calibrating = val if count_groups else val._replace(groups=None)
        decision = decision.promising(dict.fromkeys(supported, RECALL), calibrating, advice="")
        evidence = np.concatenate([block for _, block in decision.evidence(held_out.logits)])
        is_candidate = decision.is_candidate(evidence)
        for label in supported:
            is_own = held_out.labels.numpy() == label
            caught[label] += is_candidate[is_own, label].sum()
            alarms[label] += is_candidate[~is_own, label].sum()
            own[label] += is_own.sum()
            others[label] += (~is_own).sum()

    title = f"Asked for {float(RECALL)}, counting {'groups' if count_groups else 'images'}"
    heading(title, "Class", "Folds refused", "Images", "Recall (%)", "Others flagged (%)")
    kept = own > 0
    recall, flagged = 100 * caught / own.clip(1), 100 * alarms / others.clip(1)
    for label, name in enumerate(classes):
        figures = [recall[label], flagged[label]] if kept[label] else ["-", "-"]
        row(name, int(refused[label]), int(own[label]), *figures)
    row("mean", "", "", recall[kept].mean(), flagged[kept].mean())


def calibration(trials: list[Trial]) -> None:
    heading(
        "Calibration error (%) and NLL, at the shares",
        "Shares",
        "Temperature fitted without weights",
        "Fitted at the shares",
    )
    first = trials[0].results
    largest = first.classes[int(np.argmax(first.train_counts))]
    labels = torch.cat([trial.held_out.labels for trial in trials])
    for title, prior in (("equal", None), (f"{largest}=0.98", {largest: 0.98})):
        usual_logits, our_logits = [], []
        for results, val, held_out in trials:
            ours = decide(results, False, prior, None, lambda val=val: val).correction
            usual = replace(ours, temperature=unweighted_temperature(val, ours.tau, results.train_counts))
            our_logits.append(ours.apply(held_out.logits, log_prior(results.train_counts)))
            usual_logits.append(usual.apply(held_out.logits, log_prior(results.train_counts)))
        pooled = [Outputs(torch.cat(logits), labels) for logits in (usual_logits, our_logits)]
        row(title, *(error_and_nll(each, first, ours.shares) for each in pooled))


def error_and_nll(outputs: Outputs, results: Results, shares: list[float] | None) -> str:
    error = detailed_scores(outputs, results.train_counts, shares).ece_at_shares
    weights = image_weights(outputs.labels.numpy(), shares or equal_shares(len(results.classes)))
    nll = weights @ F.cross_entropy(outputs.logits, outputs.labels, reduction="none").numpy()
    return f"{100 * error:.1f}, {nll:.3f}"


def unweighted_temperature(val: Outputs, tau: float, counts: list[int]) -> float:
    """Temperature scaling as it is usually done."""
    balanced = val.logits - tau * log_prior(counts)
    best = minimize_scalar(lambda t: F.cross_entropy(balanced / t, val.labels).item(), bounds=(0.02, 50))
    return float(best.x)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Run.open, metavar="RUN")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        nested(options.run, Path(folder))
