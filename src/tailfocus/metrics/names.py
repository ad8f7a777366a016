"""The names under which scores are logged, such as "macro_f1" and "recall/<class>"."""

from collections.abc import Sequence

from tailfocus.metrics.results import OVERALL, Scores

PER_CLASS = ("precision", "recall", "f1", "support")
MAX_LOGGED_CLASSES = 1000


def named_scores(scores: Scores, classes: Sequence[str]) -> dict[str, float]:
    """Every score that is defined. Above 1,000 classes only the overall ones."""
    named = {name: getattr(scores, name) for name in OVERALL}
    if len(classes) <= MAX_LOGGED_CLASSES:
        keys = [name.replace("%", "%25").replace("/", "%2F") for name in classes]  # W&B makes a section of each "/"
        for measure in PER_CLASS:
            values = getattr(scores.per_class, measure)
            named |= {f"{measure}/{key}": value for key, value in zip(keys, values, strict=True)}
    return {name: value for name, value in named.items() if value is not None}


def is_per_class(name: str) -> bool:
    """True for "recall/cat", False for "accuracy"."""
    measure, slash, _ = name.partition("/")
    return bool(slash) and measure in PER_CLASS


def is_built_in(name: str) -> bool:
    """True for "accuracy" and "recall/cat", False for a score that the user added."""
    return name in OVERALL or is_per_class(name)
