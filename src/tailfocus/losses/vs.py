"""The vector-scaling loss."""

from torch import Tensor

from tailfocus.losses.base import PerClass
from tailfocus.losses.checks import not_negative
from tailfocus.losses.cross_entropy import CrossEntropyLoss


class VSLoss(CrossEntropyLoss):
    """Vector scaling (Kini et al. 2021, https://arxiv.org/abs/2103.01550): logit adjustment, with a factor as well.

        loss = CE(Delta f + iota, y),     f the logits, y the label
        Delta_c = (n_c / n_max)^gamma,    n the counts
        iota_c = tau log(n_c / sum(n))

    Args:
        counts: The number of training samples of each class.
        gamma: How far the logits of rare classes are shrunk. 0 gives `LogitAdjustedLoss`.
        tau: How much of the prior the loss supplies.
        weight, ignore_index, reduction, label_smoothing: As in `Criterion`.

    Shapes:
        logits: [N, C, ...], or one logit [N] for two classes.
        target: Class indices [N, ...], or soft targets of the logits' shape.
        result: A scalar, or [N, ...] under reduction="none".

    Example:
        The rare class's logit is halved, so this is a tie:

        >>> VSLoss([40, 10], gamma=0.5, tau=0)(torch.tensor([[1.0, 2.0]]), torch.tensor([1]))  # log 2
        tensor(0.6931)
    """

    shown = ("gamma", "tau")
    log_prior: Tensor
    factors: Tensor  # [C], Delta

    def __init__(
        self,
        counts: PerClass,
        gamma: float = 0.2,
        tau: float = 1.2,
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
        self.gamma = not_negative("gamma", gamma)
        self.register_buffer("factors", self._factors(), persistent=False)

    def adjust(self, logits: Tensor) -> Tensor:
        return super().adjust(logits * self.factors.to(logits))

    def set_balance(self, counts: Tensor, weight: Tensor | None) -> None:
        super().set_balance(counts, weight)
        self.factors.copy_(self._factors())

    def _factors(self) -> Tensor:
        log_ratio = self.log_prior - self.log_prior.max()  # log(n_c / n_max)
        return (self.gamma * log_ratio).exp()
