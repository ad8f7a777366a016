"""What a reader should know before trusting the scores, as far as the scores themselves show it."""

from tailfocus.errors import some
from tailfocus.metrics.results import Evaluation, Scores

GROUPS_TO_JUDGE = 20  # with fewer, a recall's interval can be over 40 points wide


def notes_on_scores(evaluation: Evaluation) -> list[str]:
    """Full sentences, the gravest first."""
    notes = [_failure(evaluation), _basis(evaluation), _too_small_to_judge(evaluation)]
    return [sentence for sentence in notes if sentence]


def _failure(evaluation: Evaluation) -> str | None:
    raw, *_ = evaluation.blocks().values()
    only_answer = _only_answer(evaluation.final, evaluation.classes)
    if only_answer is None:
        return None
    raw_answers_vary = _only_answer(raw, evaluation.classes) is None
    if raw_answers_vary and evaluation.correction and evaluation.correction.shares:
        return f"At these shares {only_answer!r} is the likeliest class of every image; --recall catches the others."
    if raw_answers_vary:
        return (
            f"After the prior correction every image is labelled {only_answer!r}, though not before it. The network is "
            "too unsure for it: train for longer, or set correction.tau=0."
        )
    return (
        f"Training failed: the network answers {only_answer!r} for every image, so these scores and confidences mean "
        "nothing. Look at the images and their labels. Unless this is a probe, try more epochs or another optimizer.lr."
    )


def _only_answer(scores: Scores, classes: list[str]) -> str | None:
    """The class that every image was taken for, though they are of several."""
    answered = [classes[label] for label, each in enumerate(scores.per_class.precision) if each is not None]
    classes_present = sum(count > 0 for count in scores.per_class.support)
    return answered[0] if len(answered) == 1 and classes_present > 1 else None


def _basis(evaluation: Evaluation) -> str | None:
    if evaluation.test is not None:
        return None
    if evaluation.folds:
        return (
            f"These figures are cross-validated: each image was scored once, by one of {evaluation.folds} networks "
            "that saw neither it nor its group. The final network trained on all, so it has no score of its own."
        )
    return (
        "There is no test split. These figures are on the validation images, which also chose the epoch and the "
        "correction, so they are too high. data.folds=5 gives fair ones."
    )


def _too_small_to_judge(evaluation: Evaluation) -> str | None:
    if evaluation.folds:
        return None
    groups = evaluation.final.per_class.groups or []
    small = sorted(
        (count, name) for count, name in zip(groups, evaluation.classes, strict=True) if count < GROUPS_TO_JUDGE
    )
    small = [(count, name) for count, name in small if count > 0]
    if not small:
        return None
    return (
        f"Too small to judge, with under {GROUPS_TO_JUDGE} independent images scored: class "
        f"{some([f'{name!r} ({count})' for count, name in small], 10)}. Collect more, or score every training image "
        "once with data.folds=5."
    )
