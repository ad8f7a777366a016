"""The label-distribution-aware margin loss."""

from torch import Tensor

from tailfocus.losses.base import PerClass, class_counts
from tailfocus.losses.checks import not_negative, positive
from tailfocus.losses.cross_entropy import CrossEntropyLoss
from tailfocus.losses.odds import log_loss, odds_against_every_class


class LDAMLoss(CrossEntropyLoss):
    """LDAM (Cao et al. 2019, https://arxiv.org/abs/1906.07413): the rarer a class, the further it must win by.

        loss = CE(scale (z - Delta_y on the labelled class only), y),    z the cosines, y the label
        Delta_j = max_margin (n_min / n_j)^(1/4),                        n the counts

    The logits must be `scale` times the cosines, as `tailfocus.models.heads.CosineHead` gives them.

    Args:
        counts: The number of training samples of each class.
        max_margin: The margin of the rarest class, as a cosine.
        scale: What the head multiplies its cosines by.
        weight, ignore_index, reduction, label_smoothing, tau: As in `Criterion`.

    Shapes:
        logits: [N, C, ...], or one logit [N] for two classes.
        target: Class indices [N, ...], or soft targets of the logits' shape.
        result: A scalar, or [N, ...] under reduction="none".

    Example:
        On a tie the loss is about the label's margin, times the scale:

        >>> LDAMLoss([160, 10], reduction="none")(torch.zeros(2, 2), torch.tensor([0, 1]))
        tensor([ 7.5006, 15.0000])
    """

    shown = ("max_margin", "scale")
    margins: Tensor  # [C], in logits

    def __init__(
        self,
        counts: PerClass,
        max_margin: float = 0.5,
        scale: float = 30.0,
        *,
        weight: PerClass | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        tau: float = 0.0,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
            tau=tau,
            counts=counts,
        )
        self.max_margin = not_negative("max_margin", max_margin)
        self.scale = positive("scale", scale)
        self.cosine_scale = scale
        sizes = class_counts(counts)
        margins = scale * max_margin * (sizes.min() / sizes) ** 0.25
        self.register_buffer("margins", margins.float(), persistent=False)

    def of_every_label(self, logits: Tensor) -> Tensor:
        # Lowering a class's logit by its margin raises the log-odds against it by as much.
        return log_loss(odds_against_every_class(logits) + self.margins.to(logits))

    def reduce_hard_targets(self, logits: Tensor, labels: Tensor, weight: Tensor | None) -> Tensor:
        # An ignored label may be no index. Any column will do for it, since its row is dropped.
        columns = labels.clamp(0, logits.shape[1] - 1).unsqueeze(1)
        margins = self.margins.to(logits)[columns]
        lowered = logits.scatter_add(1, columns, -margins)
        return super().reduce_hard_targets(lowered, labels, weight)
