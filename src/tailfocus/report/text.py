"""Names and number formats that every table shares."""

from typing import NamedTuple

MEASURES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "many": "many-shot recall",
    "medium": "medium-shot recall",
    "few": "few-shot recall",
    "worst_class": "worst class",
    "ece": "calibration error",
    "nll": "NLL",
}
TAU_SOURCES = {
    "validation": "chosen on validation data",
    "given": "as given",
    "default": "the default for this training",
}


class Table(NamedTuple):
    """Text, ready for the terminal, a page or Markdown."""

    header: list[str]
    rows: list[list[str]]


def number(value: float | None, measure: str = "") -> str:
    """Fractions as percentages, NLL and seconds as they are, and a dash for what is undefined."""
    if value is None:
        return "-"
    if measure == "nll":
        return f"{value:.3f}"
    if measure == "seconds":
        return f"{value:.1f}"
    return f"{100 * value:.1f}"


def printable(text: str) -> str:
    """`text` with its control characters spelled out: a class name must not steer the terminal or break a line."""
    return "".join(letter if letter.isprintable() else repr(letter).strip("'") for letter in text)
