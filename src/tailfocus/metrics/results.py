"""What a run found, as typed values. `metrics.json` holds the same under the same names. This file needs no torch."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, Self, TypeVar

Json = dict[str, Any]
Array = TypeVar("Array", bound=Any)  # a tensor or a NumPy array

OVERALL = ("accuracy", "balanced_accuracy", "macro_f1", "many", "medium", "few", "worst_class", "nll", "ece")
BLOCKS = ("val", "val_adjusted", "test", "test_adjusted")


@dataclass(frozen=True)
class PerClass:
    """One entry a class. `support` counts its images in the split."""

    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    support: list[int]


@dataclass(frozen=True)
class Reliability:
    """One entry for each bin of confidence: its images, their mean confidence and their accuracy."""

    count: list[int]
    confidence: list[float | None]
    accuracy: list[float | None]


@dataclass(frozen=True)
class Scores:
    """How well one split was predicted, in fractions. An undefined score is None, and stays out of averages."""

    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    many: float | None  # the mean recall of classes with over 100 training images
    medium: float | None  # with 20 to 100
    few: float | None  # with under 20
    worst_class: float
    nll: float
    ece: float
    per_class: PerClass
    reliability: Reliability
    confusion: list[list[int]] | None = None  # rows are true classes

    def classes_by_recall(self) -> list[int]:
        """The labels of the classes that have images in the split, the worst first."""
        defined = {label: recall for label, recall in enumerate(self.per_class.recall) if recall is not None}
        return sorted(defined, key=lambda label: defined[label])

    @classmethod
    def from_json(cls, content: Json) -> Self:
        """From a block of `metrics.json`."""
        values = dict(content)
        values["per_class"] = PerClass(**content["per_class"])
        values["reliability"] = Reliability(**content["reliability"])
        return cls(**values)


@dataclass(frozen=True)
class Correction:
    """Undoes what a network has learned of the class sizes, and calibrates its confidence."""

    tau: float
    temperature: float
    source: Literal["given", "validation", "default"]  # of tau

    def apply(self, logits: Array, log_prior: Array) -> Array:
        """Corrected logits [N, C]. `log_prior` [C] is the log of each class's share of the training images."""
        return (logits - self.tau * log_prior) / self.temperature


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Scores on test images: raw, and in `test_adjusted` after the correction, if there is one."""

    classes: list[str]
    train_counts: list[int]
    correction: Correction | None
    test: Scores
    test_adjusted: Scores | None = None

    @property
    def final(self) -> Scores:
        """The scores of what `predict` answers."""
        return self.test_adjusted or self.test

    def test_blocks(self) -> dict[str, Scores]:
        """`test` and, if there is a correction, `test_adjusted`, by those names."""
        if self.test_adjusted is None:
            return {"test": self.test}
        return {"test": self.test, "test_adjusted": self.test_adjusted}

    def to_json(self, confusion: bool = True) -> Json:
        """Plain values. Blocks that don't apply are left out, as are the confusion matrices unless `confusion`."""
        content = _plain(self)
        for name in BLOCKS:
            if content.get(name) is None:
                content.pop(name, None)
            elif not confusion or content[name]["confusion"] is None:
                del content[name]["confusion"]
        return content


@dataclass(frozen=True, kw_only=True)
class Results(Evaluation):
    """All that a finished run reports."""

    input_shape: list[int]  # height, width and channels of the stored images
    cosine_scale: float | None  # of a cosine head
    score: float | None  # the corrected validation balanced accuracy
    selected_epoch: int
    selection: str  # why that epoch, in words
    seconds: float
    val: Scores | None = None
    val_adjusted: Scores | None = None
    device: str | None = None
    precision: str | None = None
    added: dict[str, float] = field(default_factory=dict)  # the test scores of metrics that the user added

    @classmethod
    def from_json(cls, content: Json) -> Self:
        """From `metrics.json`."""
        values = {each.name: content[each.name] for each in fields(cls) if each.name in content}
        for name in BLOCKS:
            if name in values:
                values[name] = Scores.from_json(values[name])
        if values["correction"]:
            values["correction"] = Correction(**values["correction"])
        return cls(**values)


def _plain(value: Any) -> Any:
    """Like `dataclasses.asdict`, which would copy a confusion matrix cell by cell."""
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    return value
