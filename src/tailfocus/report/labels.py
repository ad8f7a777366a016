"""Naming runs by the settings that set them apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tailfocus.config.settings import HARDWARE, Config, flatten, is_within

# The data's fingerprint stands in for its path.
IGNORED = (*HARDWARE, "seed", "logger", "data.root")
# Switches that are off. They are left out of labels, so the plainest run has the shortest.
SWITCHED_OFF = {
    "weighting": "none",
    "mixing": "none",
    "callbacks": "none",
    "sampling": "instance",
    "augment": "crop_flip",
    "rebalance": False,
}


def deciding_settings(config: Config) -> Config:
    """The flat settings that bear on a run's result. Runs with equal ones make a group."""
    flat = flatten(config)
    return {key: _normalised(value) for key, value in flat.items() if not is_within(key, IGNORED)}


def named_settings(config: Config, options: Mapping[str, str]) -> Config:
    """`deciding_settings`, with `loss: focal` in place of `loss._target_`."""
    settings: Config = {"rebalance": "rebalance" in config, "callbacks": "+".join(config["callbacks"] or ["none"])}
    for key, value in deciding_settings(config).items():
        group, _, rest = key.partition(".")
        if rest == "_target_":
            settings[group] = options.get(group, value)
        elif not rest and value is None:
            settings[group] = "none"
        else:
            settings[key] = value
    return settings


def distinguishing(all_settings: Sequence[Config]) -> list[Config]:
    """Of each group's settings, those worth showing. `loss.gamma` is, where it differs among groups of one `loss`."""
    keys = sorted({key for settings in all_settings for key in settings}, key=_loss_first)

    def peers(settings: Config, key: str) -> tuple[str, str]:
        """Within which groups a key is compared."""
        group, dot, _ = key.partition(".")
        return key, str(settings.get(group)) if dot else ""

    values_among: dict[tuple[str, str], set[str]] = defaultdict(set)
    for settings in all_settings:
        for key in keys:
            values_among[peers(settings, key)].add(repr(settings.get(key)))

    def is_shown(settings: Config, key: str) -> bool:
        if key not in settings or (key in SWITCHED_OFF and settings[key] == SWITCHED_OFF[key]):
            return False
        return len(values_among[peers(settings, key)]) > 1

    return [{key: settings[key] for key in keys if is_shown(settings, key)} for settings in all_settings]


def as_text(value: Any) -> str:
    """A setting as it would be typed."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value)


def _normalised(value: Any) -> Any:
    """2.0 and 2 are the same setting."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _loss_first(key: str) -> tuple[bool, str]:
    return not is_within(key, ("loss",)), key
