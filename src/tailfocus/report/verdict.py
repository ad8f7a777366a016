"""Whether a comparison shows a winner, in a sentence."""

from tailfocus.report.groups import Group
from tailfocus.report.text import difference_text


def verdict(family: list[Group]) -> str | None:
    """For groups on the same data, best first. None if there is only one.

    Validation data has picked the leader. The other images only confirm it or fail to, and never name another.
    """
    leader, *others = family
    if not others:
        return None
    if leader.spread("score").mean is None:
        return "No winner can be named: there is no validation score to pick one by."

    gaps = {}
    for other in others:
        gap = leader.difference_from(other, adjusted=True)
        if gap is None:
            return f"No winner can be named: {leader.label} and {other.label} have no predictions for the same seed."
        gaps[other] = gap
    rival = min(gaps, key=lambda other: gaps[other].low)
    gap = gaps[rival]

    where = "on the test images" if leader.split == "test" else "on the validation or out-of-fold images"
    against = f"against {rival.label} it is {difference_text(gap)} {where}"
    caveat = " With one seed, that leaves out the luck of training." if gap.pairs == 1 else ""
    if gap.low > 0:
        return f"The data shows a winner: {leader.label}. Even {against}.{caveat}"
    return f"The data shows no winner: {leader.label} has the best validation score, but {against}."
