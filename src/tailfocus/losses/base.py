"""What all losses share: shapes, class weights, `ignore_index`, logit adjustment and reduction."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

REDUCTIONS = ("mean", "batchmean", "sum", "none")

PerClass = Sequence[float] | Tensor


def not_negative(name: str, value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value}")
    return value


def class_counts(counts: PerClass) -> Tensor:
    sizes = torch.as_tensor(counts, dtype=torch.float64)
    if empty := (~(sizes > 0)).nonzero().flatten().tolist():
        raise ValueError(f"class {empty[0]} has no training images; every count must be above 0")
    return sizes


class Criterion(nn.Module):
    """Base of every loss. A subclass defines `of_every_label`; the other methods are shortcuts.

    Logits are [N, C, ...]. Targets are class indices [N, ...], or rows of the logits' shape.

    weight: multiplies the finished loss of a sample of each class.
    reduction: "mean" divides by the sum of the samples' weights, "batchmean" by their number.
    tau, counts: train on `logits + tau * log(C * prior)`, and predict from the plain logits.
    """

    weight: Tensor | None
    log_prior: Tensor | None
    cosine_scale: float | None = None  # set by a loss that needs a cosine head
    prior_sensitivity = 1.0  # how much of the log prior ends up in the trained logits

    def __init__(
        self,
        *,
        weight: PerClass | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        tau: float = 0.0,
        counts: PerClass | None = None,
    ) -> None:
        super().__init__()
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, not {reduction!r}")
        if not_negative("tau", tau) and counts is None:
            raise ValueError("tau needs counts, the number of training images of each class")
        if weight is not None:
            weight = torch.as_tensor(weight).detach().clone()
            if weight.ndim != 1 or not (weight.isfinite() & (weight >= 0)).all():
                raise ValueError(f"weight must hold one finite number of at least 0 for each class, not {weight}")
        self.ignore_index, self.reduction, self.tau = ignore_index, reduction, tau
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("log_prior", None if counts is None else _log_prior(counts), persistent=False)

    def of_every_label(self, logits: Tensor) -> Tensor:
        """[N, C] -> [N, C]: what each sample's loss would be under each label."""
        raise NotImplementedError

    def of_labels(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[N, C], [N] -> [N]"""
        return self.of_every_label(logits).gather(1, labels[:, None])[:, 0]

    def of_rows(self, logits: Tensor, rows: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """[N, C], [N, C] -> each sample's weighted loss and its weight."""
        rows = rows if weight is None else rows * weight
        return (rows * self.of_every_label(logits)).sum(1), rows.sum(1)

    def adjust(self, logits: Tensor) -> Tensor:
        if self.log_prior is None or not self.tau:
            return logits
        return logits.add(self.log_prior.to(logits), alpha=self.tau)

    def initial_bias(self, num_classes: int) -> float:
        """Where the head's bias should start."""
        return 0.0

    def set_balance(self, counts: Tensor, weight: Tensor | None) -> None:
        """Follow what training sees: `counts` after sampling and mixing, times `weight`.

        After the first call the weights change in place, so a captured step sees them too.
        """
        if self.log_prior is not None:
            self.log_prior.copy_(_log_prior(counts if weight is None else counts * weight))
        if self.weight is not None and weight is not None:
            self.weight.copy_(weight.float())
        elif weight is not None:
            self.weight = weight.float()

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        if logits.ndim < 2:
            raise ValueError(f"logits must be [N, C, ...], not {list(logits.shape)}")
        shape, classes = (logits.shape[0], *logits.shape[2:]), logits.shape[1]
        for name, values in (("weight", self.weight), ("counts", self.log_prior)):
            if values is not None and len(values) != classes:
                raise ValueError(f"{name} has {len(values)} entries, but the logits have {classes} classes")
        flat = self.adjust(_flatten(logits).to(torch.promote_types(logits.dtype, torch.float32)))
        weight = None if self.weight is None else self.weight.to(flat)

        if target.shape == logits.shape:
            losses, weights = self.of_rows(flat, _flatten(target).to(flat.dtype), weight)
            return self._reduce(losses, weights, None, shape)
        if target.shape != shape or target.is_floating_point() or target.dtype == torch.bool:
            raise ValueError(
                f"targets must be integer class indices {list(shape)} or rows {list(logits.shape)}, "
                f"not {target.dtype} {list(target.shape)}"
            )
        given = target.flatten().long()
        kept = given != self.ignore_index
        labels = given * kept
        if torch.compiler.is_compiling():  # otherwise gather and scatter refuse a bad label themselves
            torch._assert_async(((labels >= 0) & (labels < classes)).all(), "a label is not a class index")
        weights = kept if weight is None else weight[labels] * kept
        return self._reduce(self.of_labels(flat, labels) * weights, weights, kept, shape)

    def _reduce(self, losses: Tensor, weights: Tensor, kept: Tensor | None, shape: tuple[int, ...]) -> Tensor:
        if self.reduction == "none":
            return losses.view(shape)
        if self.reduction == "sum":
            return losses.sum()
        if self.reduction == "batchmean" and kept is None:
            return losses.sum() / max(len(losses), 1)
        total = (kept if self.reduction == "batchmean" and kept is not None else weights).sum(dtype=losses.dtype)
        return losses.sum() / total.clamp(min=1e-30)  # nothing to count gives 0, not NaN


def _flatten(dense: Tensor) -> Tensor:
    return dense if dense.ndim == 2 else dense.movedim(1, -1).flatten(0, -2)


def _log_prior(counts: PerClass) -> Tensor:
    """Zero for equal counts: softmax ignores a common shift, but a sigmoid does not."""
    sizes = class_counts(counts)
    return (sizes / sizes.mean()).log().float()
