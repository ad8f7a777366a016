"""The names under which scores are logged, such as "macro_f1" and "recall/<class>"."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tailfocus.metrics.results import OVERALL, Scores

PER_CLASS = ("precision", "recall", "f1", "support")
MAX_LOGGED_CLASSES = 1000
# W&B advises under 10,000 keys. Four measures of this many classes, in all eight blocks of scores, are 8,000.
MAX_CLASSES_WITH_ALL_MEASURES = 250


def named_scores(scores: Scores, classes: Sequence[str]) -> dict[str, float]:
    """Every score that is defined. Above 1,000 classes only the overall ones."""
    named = {name: getattr(scores, name) for name in OVERALL}
    if len(classes) <= MAX_LOGGED_CLASSES:
        keys = class_keys(classes)
        for measure in PER_CLASS:
            values = getattr(scores.per_class, measure)
            named |= {f"{measure}/{key}": value for key, value in zip(keys, values, strict=True)}
    return {name: value for name, value in named.items() if value is not None}


def class_keys(classes: Sequence[str]) -> list[str]:
    """["dog", "a/b", "Cat", "cat"] -> ["dog", "a%2Fb", "%43at", "cat"]: each class as it is written in a key.

    W&B makes a section of each "/", and takes keys that differ only in case for one.
    """
    spellings = Counter(name.casefold() for name in classes)
    keys = []
    for name in classes:
        escaped = {"%", "/"}
        if spellings[name.casefold()] > 1:
            escaped |= {letter for letter in name if letter != letter.casefold()}
        keys.append(name.translate({ord(letter): _percent_encoded(letter) for letter in escaped}))
    return keys


def _percent_encoded(letter: str) -> str:
    return "".join(f"%{byte:02X}" for byte in letter.encode())


def within_wandb_limit(row: Mapping[str, float]) -> dict[str, float]:
    """A row with keys such as "val/f1/cat". Above 250 classes, recall is the only measure that stays by class."""
    measures = {key: _measure(key) for key in row}
    classes = {key.rpartition("/")[2] for key, measure in measures.items() if measure}
    if len(classes) <= MAX_CLASSES_WITH_ALL_MEASURES:
        return dict(row)
    return {key: value for key, value in row.items() if measures[key] in (None, "recall")}


def _measure(key: str) -> str | None:
    """The "f1" of "val/f1/cat". None for a key that isn't about one class."""
    sections = key.split("/")
    if len(sections) >= 3 and sections[-2] in PER_CLASS:
        return sections[-2]
    return None


def is_per_class(name: str) -> bool:
    """True for "recall/cat", False for "accuracy"."""
    measure, slash, _ = name.partition("/")
    return bool(slash) and measure in PER_CLASS


def is_built_in(name: str) -> bool:
    """True for "accuracy" and "recall/cat", False for a score that the user added."""
    return name in OVERALL or is_per_class(name)
