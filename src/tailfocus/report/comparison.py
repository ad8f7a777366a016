"""Runs to groups: those that differ only in seed, labelled by what sets them apart."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from tailfocus.runs import Run
from tailfocus.config.settings import HARDWARE, Config, flatten, is_within, option_name

# The data's fingerprint stands in for its path.
IGNORED = (*HARDWARE, "seed", "logger", "data.root")
# Switches that are off. They are left out of labels, so the plainest run has the shortest.
PLAIN = [
    ("weighting", "none"),
    ("mixing", "none"),
    ("sampling", "instance"),
    ("augment", "crop_flip"),
    ("rebalance", False),
]


class Spread(NamedTuple):
    mean: float | None
    deviation: float | None
    runs: int


class Difference(NamedTuple):
    """The mean of the differences between runs of the same seed, with its 95% confidence interval."""

    mean: float
    low: float | None
    high: float | None
    pairs: int


@dataclass(eq=False)
class Group:
    settings: Config
    data: str
    runs: dict[int, dict[str, Any]] = field(default_factory=dict)  # metrics by seed
    shown: Config = field(default_factory=dict)  # the settings that differ
    baseline: "Group | None" = None

    @property
    def label(self) -> str:
        return " ".join(f"{key}={_text(value)}" for key, value in self.shown.items()) or "plain"

    def values(self, block: str | None, key: str) -> dict[int, float]:
        found = {seed: (metrics.get(block, {}) if block else metrics).get(key) for seed, metrics in self.runs.items()}
        return {seed: value for seed, value in found.items() if value is not None}

    def spread(self, block: str | None, key: str) -> Spread:
        values = [*self.values(block, key).values()]
        mean = statistics.fmean(values) if values else None
        return Spread(mean, statistics.stdev(values) if len(values) > 1 else None, len(values))

    def difference(self, block: str) -> Difference | None:
        """In balanced accuracy, from the baseline."""
        if self.baseline in (None, self):
            return None
        from scipy.special import stdtrit  # Student's t; scipy.stats takes half a second longer to import

        ours, theirs = (group.values(block, "balanced_accuracy") for group in (self, self.baseline or self))
        gaps = [ours[seed] - theirs[seed] for seed in sorted(ours.keys() & theirs.keys())]
        if len(gaps) < 2:
            return Difference(gaps[0], None, None, 1) if gaps else None
        mean, reach = statistics.fmean(gaps), stdtrit(len(gaps) - 1, 0.975) * statistics.stdev(gaps) / len(gaps) ** 0.5
        return Difference(mean, mean - float(reach), mean + float(reach), len(gaps))


class Comparison(NamedTuple):
    groups: list[Group]  # those on the same data stand together, best first
    left_out: list[tuple[str, str]]  # a folder, and why


def compare(runs: list[Run], baseline: str | None = None) -> Comparison:
    found: dict[str, Group] = {}
    left_out = []
    for run in runs:
        try:
            _add(run, found)
        except (ValueError, OSError) as why:
            left_out.append((str(run.folder), str(why)))
    groups = [*found.values()]
    _label(groups)

    by_data = defaultdict(list)
    for group in groups:
        by_data[group.data].append(group)
    for peers in by_data.values():
        chosen = _baseline(peers, baseline)
        for group in peers:
            group.baseline = chosen
        peers.sort(key=lambda group: -(group.spread(None, "score").mean or 0))
    if baseline and groups and not any(group.baseline for group in groups):
        raise ValueError(f"no group has {baseline}; the groups are: {'; '.join(group.label for group in groups)}")
    return Comparison([group for peers in by_data.values() for group in peers], left_out)


def _add(run: Run, groups: dict[str, Group]) -> None:
    if not run.finished:
        error = run.error()
        raise ValueError(f"failed: {error.splitlines()[-1].removeprefix('error: ')}" if error else "unfinished")
    config, metrics, data = run.config(), run.metrics(confusion=False), run.origin()["splits"]
    settings = _settings(config)
    group = groups.setdefault(repr((data, sorted(settings.items()))), Group(settings, data))
    if config["seed"] in group.runs:
        raise ValueError("repeats the settings and seed of another run, so it is not counted twice")
    group.runs[config["seed"]] = metrics


def _settings(config: Config) -> Config:
    """Flat, with `loss: focal` in place of `loss._target_`, and 2.0 the same as 2."""
    settings: Config = {"rebalance": "rebalance" in config}
    for key, value in flatten(config).items():
        group, _, rest = key.partition(".")
        if rest == "_target_":
            settings[group] = option_name(group, config[group])
        elif not is_within(key, IGNORED):
            whole = isinstance(value, float) and value.is_integer()
            settings[key] = int(value) if whole else "none" if value is None and not rest else value
    return settings


def _label(groups: list[Group]) -> None:
    """`loss.gamma` is shown where it differs between groups of the same `loss`, and so on."""
    seen: dict[tuple[str, Any], set[str]] = defaultdict(set)
    keys = sorted(
        {key for group in groups for key in group.settings}, key=lambda key: (not is_within(key, ("loss",)), key)
    )

    def context(group: Group, key: str) -> tuple[str, Any]:
        return key, group.settings.get(key.partition(".")[0]) if "." in key else None

    for group in groups:
        for key in keys:
            seen[context(group, key)].add(repr(group.settings.get(key)))
    for group in groups:
        differing = [key for key in keys if key in group.settings and len(seen[context(group, key)]) > 1]
        group.shown = {key: group.settings[key] for key in differing if (key, group.settings[key]) not in PLAIN}
    if len({group.data for group in groups}) > 1:
        for group in groups:
            group.shown["fingerprint"] = group.data[:6]


def _baseline(peers: list[Group], wanted: str | None) -> Group | None:
    """The plainest group that matches. No score has a say in it."""
    pairs = [part.partition("=")[::2] for part in (wanted or "loss=ce").replace(",", " ").split()]
    matching = [
        group
        for group in peers
        if all(key in group.settings and group.settings[key] in (text, yaml.safe_load(text)) for key, text in pairs)
    ]
    return min(matching or ([] if wanted else peers), key=lambda group: (len(group.shown), group.label), default=None)


def _text(value: Any) -> str:
    return (
        f"{value:.4g}"
        if isinstance(value, float)
        else "null"
        if value is None
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )
