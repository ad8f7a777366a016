"""The linear head with the lowest regularised loss, by L-BFGS on all images at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from tailfocus.errors import Diverged
from tailfocus.head.linear import Linear

Loss = Callable[[Tensor, Tensor], Tensor]  # of logits [N, C] and labels [N]

FIRST_STEPS = 5  # from a blank head, after which the objective curves quite differently
MOST_STEPS = 1000
CONVERGED = 3e-7  # a step that gains less than this share of the objective is the last

# Of `_Coordinates`, so they change the speed and not the result.
CENTRING = 0.7
BIAS_CURVATURE = 0.2
LEAST_STEEPNESS = 0.01  # of a class, in images that a blank head gets wrong


@dataclass(frozen=True)
class Problem:
    """Minimise  loss(offsets + the head's logits) / blank loss  +  decay / (2 N) * sum(weight^2).

    The blank loss is that of one logit for all classes. Dividing by it lets one decay mean about the same for every
    loss, whatever its scale.

    Attributes:
        features: [N, F], after `Scaling`.
        labels: [N].
        loss: Any that has a gradient.
        offsets: The logits that the head adds to: [N, C], or [1, C] for all alike. The decay pulls towards them.
    """

    features: Tensor
    labels: Tensor
    loss: Loss
    offsets: Tensor

    def solve(self, decay: float, start: Linear | None = None, tolerance: float = CONVERGED) -> Linear:
        """The best head. A `start` nearby only saves time."""
        if start is None:
            classes, width = self.offsets.shape[1], self.features.shape[1]
            blank = Linear(self.features.new_zeros(classes, width), self.features.new_zeros(classes))
            start = self._descend(blank, decay, tolerance, FIRST_STEPS)
        return self._descend(start, decay, tolerance, MOST_STEPS)

    def _descend(self, start: Linear, decay: float, tolerance: float, steps: int) -> Linear:
        at_start, coordinates = self._survey(start, decay)
        weight, bias = coordinates.of(start)

        def closure() -> Tensor:
            head = coordinates.head(weight, bias)
            value = self._objective(head, self._logits(head), decay)
            weight.grad, bias.grad = torch.autograd.grad(value, (weight, bias))
            return value.detach()

        optimizer = torch.optim.LBFGS(
            [weight.requires_grad_(), bias.requires_grad_()],
            max_iter=steps,
            max_eval=2 * MOST_STEPS,
            tolerance_grad=0,
            tolerance_change=tolerance * abs(at_start),  # with many classes, all of it is a sliver of the blank loss
            history_size=10,
            line_search_fn="strong_wolfe",
        )
        optimizer.step(closure)
        return coordinates.head(weight.detach(), bias.detach())

    def _survey(self, head: Linear, decay: float) -> tuple[float, "_Coordinates"]:
        """The objective at `head`, and the coordinates that suit it there."""
        logits = self._logits(head).requires_grad_()
        value = self._objective(head, logits, decay)
        (slopes,) = torch.autograd.grad(value, logits)
        return value.item(), _Coordinates.suiting(slopes.abs_(), self.features, decay)

    def _logits(self, head: Linear) -> Tensor:
        return torch.addmm(self.offsets + head.bias, self.features, head.weight.T)

    def _objective(self, head: Linear, logits: Tensor, decay: float) -> Tensor:
        relative_loss = self.loss(logits, self.labels) / self._blank_loss
        value = relative_loss + decay / (2 * len(logits)) * head.weight.square().sum()
        if not value.isfinite():
            raise Diverged("the loss turned NaN or infinite while the head was being fitted")
        return value

    @cached_property
    def _blank_loss(self) -> Tensor:
        blank = self.offsets.mean().repeat(len(self.labels), self.offsets.shape[1])
        return self.loss(blank, self.labels).detach()


class _Coordinates(NamedTuple):
    """In these the objective curves about alike in all directions, so L-BFGS needs far fewer steps.

    A class's bias becomes its logit at a `centre` [C, F] near the images that matter to it, where a change of its
    weights needs no change of bias to make up for it. Then both are counted in units, [C, 1] and [C].
    """

    centre: Tensor
    weight_unit: Tensor
    bias_unit: Tensor

    @classmethod
    def suiting(cls, steepness: Tensor, features: Tensor, decay: float) -> "_Coordinates":
        """From how steep the objective is in each logit, [N, C]. A classifier's loss curves most where it is steep."""
        count, width = features.shape
        of_class = steepness.sum(0) + LEAST_STEEPNESS / count
        mean_image = steepness.T @ features / of_class[:, None]
        weight_curvature = of_class[:, None] / width + decay / count
        bias_curvature = BIAS_CURVATURE * of_class
        return cls(CENTRING * mean_image, weight_curvature.rsqrt(), bias_curvature.rsqrt())

    def head(self, weight: Tensor, bias: Tensor) -> Linear:
        """The head at these coordinates, [C, F] and [C]."""
        weight = weight * self.weight_unit
        logit_at_centre = bias * self.bias_unit
        return Linear(weight, logit_at_centre - (weight * self.centre).sum(1))

    def of(self, head: Linear) -> tuple[Tensor, Tensor]:
        """The inverse of `head`."""
        logit_at_centre = head.bias + (head.weight * self.centre).sum(1)
        return head.weight / self.weight_unit, logit_at_centre / self.bias_unit
