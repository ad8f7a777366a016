"""The logit-adjusted loss, and balanced softmax."""

from tailfocus.losses.base import PerClass
from tailfocus.losses.cross_entropy import CrossEntropyLoss


class LogitAdjustedLoss(CrossEntropyLoss):
    """Logit adjustment (Menon et al. 2021, https://arxiv.org/abs/2007.07314).

        loss = CE(f + tau log(pi), y),    f the logits, y the label, pi = counts / sum(counts)

    The loss supplies the prior, so the network needn't learn it. Predict from the plain logits.
    With tau = 1 this is balanced softmax (Ren et al. 2020, https://arxiv.org/abs/2007.10740).

    Args:
        counts: The number of training samples of each class.
        tau: How much of the prior to supply. Above 1 it favours the rare classes further.
        weight, ignore_index, reduction, label_smoothing: As in `Criterion`.

    Shapes:
        logits: [N, C, ...], or one logit [N] for two classes.
        target: Class indices [N, ...], or soft targets of the logits' shape.
        result: A scalar, or [N, ...] under reduction="none".

    Example:
        Equal logits cost little on the common class, and much on the rare one:

        >>> LogitAdjustedLoss([90, 10], reduction="none")(torch.zeros(2, 2), torch.tensor([0, 1]))  # -log 0.9, -log 0.1
        tensor([0.1054, 2.3026])
    """

    shown = ("tau",)

    def __init__(
        self,
        counts: PerClass,
        tau: float = 1.0,
        *,
        weight: PerClass | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
            tau=tau,
            counts=counts,
        )
