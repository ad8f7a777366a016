"""From run folders to ranked groups, each with its baseline."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import yaml

from tailfocus.errors import BadInput
from tailfocus.report.groups import Group
from tailfocus.report.labels import deciding_settings, distinguishing, named_settings
from tailfocus.report.verdict import verdict
from tailfocus.runs import Run
from tailfocus.runs.predictions import read_predictions

DEFAULT_BASELINE = "loss=ce"


class Comparison(NamedTuple):
    """What `compare` shows."""

    groups: list[Group]  # those on the same data stand together, best first
    verdicts: list[str]  # for each data set with several groups: whether it shows a winner
    left_out: list[tuple[str, str]]  # a folder, and why


def compare_runs(runs: Iterable[Run], baseline: str | None = None) -> Comparison:
    """Group and rank `runs`. `baseline` names the group that the others are set against, as "loss=focal" does."""
    by_identity: dict[str, Group] = {}
    left_out = []
    for run in runs:
        try:
            _add(run, by_identity)
        except BadInput as why:
            left_out.append((str(run.folder), str(why)))
    groups = list(by_identity.values())

    for group, shown in zip(groups, distinguishing([group.settings for group in groups]), strict=True):
        group.shown = shown
    families = by_data(groups)
    if len(families) > 1:
        for group in groups:
            group.shown["fingerprint"] = group.data[:6]

    ranked = []
    for family in families:
        chosen = _baseline(family, baseline)
        for group in family:
            group.baseline = chosen
        ranked += sorted(family, key=lambda group: group.spread("score").mean or 0, reverse=True)
    if baseline and groups and not any(group.baseline for group in groups):
        raise BadInput(f"no group has {baseline}; the groups are: {'; '.join(group.label for group in groups)}")
    verdicts = [sentence for family in by_data(ranked) if (sentence := verdict(family))]
    return Comparison(ranked, verdicts, left_out)


def by_data(groups: Iterable[Group]) -> list[list[Group]]:
    """Groups on the same images and splits. Only those can be ranked or paired."""
    families = defaultdict(list)
    for group in groups:
        families[group.data].append(group)
    return list(families.values())


def _add(run: Run, groups: dict[str, Group]) -> None:
    if not run.finished:
        error = run.error()
        if not error:
            raise BadInput("unfinished")
        last_line = error.splitlines()[-1]
        raise BadInput(f"failed: {last_line.removeprefix('error: ')}")

    config = run.config()
    origin = run.origin()
    results = run.results(confusion=False)
    predictions = read_predictions(run, results) if run.predictions_file.exists() else None
    identity = repr((origin.splits, sorted(deciding_settings(config).items())))
    group = groups.setdefault(identity, Group(named_settings(config, origin.options), origin.splits))
    if config["seed"] in group.runs:
        raise BadInput("repeats the settings and seed of another run, so it is not counted twice")
    group.runs[config["seed"]] = results
    if predictions:  # without them the run is ranked, but has no intervals
        group.predictions[config["seed"]] = predictions


def _baseline(family: list[Group], wanted: str | None) -> Group | None:
    """The plainest group that matches. No score has a say in it."""
    candidates = [group for group in family if _matches(group, wanted or DEFAULT_BASELINE)]
    if not candidates and not wanted:
        candidates = family
    return min(candidates, key=lambda group: (len(group.shown), group.label), default=None)


def _matches(group: Group, wanted: str) -> bool:
    for condition in wanted.replace(",", " ").split():
        key, _, text = condition.partition("=")
        if key not in group.settings or group.settings[key] not in (text, yaml.safe_load(text)):
            return False
    return True
