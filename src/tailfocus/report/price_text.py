"""The price of a decision, in words and a table, for the terminal."""

from tailfocus.errors import some
from tailfocus.metrics.price import PER, ClassPrice, Count, Price
from tailfocus.metrics.results import Evaluation
from tailfocus.report.terminal import MOST_CLASSES, WORST_CLASSES, print_table
from tailfocus.report.text import Table, printable


def print_price(evaluation: Evaluation, price: Price) -> None:
    """What becomes of every 1,000 images, and what that was measured on."""
    has_prior = evaluation.correction is not None and evaluation.correction.shares is not None
    shares = "the shares of --prior" if has_prior else "equal class shares (--prior gives others)"
    shown = _shown(evaluation.classes, price)
    if has_prior:
        print("The corrected labels make the fewest mistakes at the shares of --prior, which costs balanced accuracy.")
    print(f"\nFor every {PER:,} images at {shares}, with 95% intervals:\n")
    print_table(_table(evaluation.classes, price, shown))
    print()
    sentences = [
        *_on_hidden_classes(len(shown), len(evaluation.classes)),
        *_on_promises(evaluation.classes, price, shown),
        *_on_unscored_classes(evaluation.classes, price),
        _on_review(price),
        _basis(evaluation, price),
    ]
    for sentence in sentences:
        print(printable(sentence))


def _shown(classes: list[str], price: Price) -> list[int]:
    """Every class or, of very many, those with a promise and then those that cost most."""
    labels = list(range(len(classes)))
    if len(labels) <= MOST_CLASSES:
        return labels

    def importance(label: int) -> tuple[bool, float]:
        each = price.per_class[label]
        mistakes = sum(count.value for count in (each.missed, each.false_alarms) if count)
        return classes[label] in price.recall, mistakes

    return sorted(labels, key=importance, reverse=True)[:WORST_CLASSES]


def _table(classes: list[str], price: Price, shown: list[int]) -> Table:
    def cells(name: str, each: ClassPrice) -> dict[str, str]:
        columns = {
            "class": name,
            "images": _amount(each.images),
            "caught": _count(each.caught),
            "missed": _count(each.missed),
            "false alarms": _count(each.false_alarms),
        }
        if price.recall:
            columns["to review"] = _count(each.review)
            columns["promise"] = str(price.recall.get(name, ""))
        return columns

    rows = [cells(classes[label], price.per_class[label]) for label in shown]
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def _on_hidden_classes(shown: int, total: int) -> list[str]:
    if shown == total:
        return []
    return [f"These are the {shown} costliest of {total:,} classes; --out FILE.json has all."]


def _on_promises(classes: list[str], price: Price, shown: list[int]) -> list[str]:
    """A sentence for each promise, if they are few. Otherwise the table says it better."""
    if len(price.recall) > 3:
        return []
    sentences = []
    for label in shown:
        name, each = classes[label], price.per_class[label]
        if name in price.recall and each.caught and each.false_alarms:
            sentences.append(
                f"Of {_amount(each.images)} images of {name}, {_amount(each.caught.value)} have it among their "
                f"candidates ({each.caught.value / each.images:.0%}). Images of other classes that have it too, the "
                f"false alarms: {_amount(each.false_alarms.value)}."
            )
    return sentences


def _on_review(price: Price) -> str:
    wrong = _count(price.wrong_unreviewed)
    if not price.recall:
        return f"In all, {wrong} images get a wrong label. None goes to review without --recall."
    return f"In all, {_count(price.review)} images go to review. Of the rest, {wrong} get a wrong label."


def _on_unscored_classes(classes: list[str], price: Price) -> list[str]:
    unscored = {name: each.images for name, each in zip(classes, price.per_class, strict=True) if each.caught is None}
    if not unscored:
        return []
    return [
        f"No image was scored of {some([repr(name) for name in unscored])}, so all figures here leave out "
        f"{_amount(sum(unscored.values()))} of every {PER:,} images, with the false alarms that those would raise."
    ]


def _basis(evaluation: Evaluation, price: Price) -> str:
    split, _, unseen = price.block.partition("_")
    images = f"{price.scored:,} {_kind(evaluation, split)} images"
    if unseen:
        images += " without a twin or group-mate in training"
    chosen = "the thresholds" if price.recall else "the temperature"
    if split == "test":
        return f"Measured on {images}, which had no say in {chosen}."
    if not price.recall:
        return f"Measured on the {images} that set the correction. New images would be a fairer test."
    return f"Measured on the {images} that set the thresholds, so the promises hold here by construction."


def _kind(evaluation: Evaluation, split: str) -> str:
    if split == "test":
        return "test"
    return "out-of-fold" if evaluation.folds else "validation"


def _count(count: Count | None) -> str:
    if count is None:
        return "-"
    return f"{_amount(count.value)} [{_amount(count.low)}, {_amount(count.high)}]"


def _amount(images: float) -> str:
    """Such as 212, 14.6 or 0.42: about as many digits as mean something."""
    if images >= 100 or images < 0.005:
        return f"{images:.0f}"
    if images >= 1:
        return f"{images:.1f}"
    return f"{images:.2f}"
