"""Optimisers for a `Network`. All take their rate as a tensor and never wait for the device."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, AdamW

from tailfocus.devices import has_bfloat16
from tailfocus.models.network import Network


def groups(
    network: Network, lr: float, weight_decay: float, decay_norms: bool = False, head_lr: float | None = None
) -> list[dict[str, Any]]:
    """Parameters by rate and decay. The head's bias never decays: a sigmoid head needs it far from 0."""
    head_lr = lr if head_lr is None else head_lr
    if not (0 < lr < math.inf and 0 < head_lr < math.inf and 0 <= weight_decay < math.inf):
        raise ValueError(f"lr must be above 0 and weight_decay at least 0, not {min(lr, head_lr)} and {weight_decay}")
    found: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        in_head = name.startswith("head.")
        decays = parameter.ndim > 1 or (decay_norms and not in_head)
        if parameter.requires_grad:
            found.setdefault((float(head_lr if in_head else lr), weight_decay * decays), []).append(parameter)
    return [{"params": each, "lr": lr, "initial_lr": lr, "weight_decay": decay} for (lr, decay), each in found.items()]


class FusedSGD(SGD):
    def __init__(self, parameters: list[dict[str, Any]], momentum: float, nesterov: bool) -> None:
        super().__init__(parameters, momentum=momentum, nesterov=nesterov, fused=True)
        # Let float16's scaler unscale, and skip overflows. The kernel would leave a first step's momentum unset.
        self._step_supports_amp_scaling = False


def sgd(network: Network, lr: float, momentum: float, weight_decay: float, nesterov: bool, decay_norms: bool) -> SGD:
    return FusedSGD(groups(network, lr, weight_decay, decay_norms), momentum, nesterov)


def adamw(network: Network, lr: float, head_lr: float, weight_decay: float) -> AdamW:
    return AdamW(groups(network, lr, weight_decay, head_lr=head_lr), fused=True, capturable=True)


class Muon(FusedSGD):
    """Muon (Jordan et al. 2024) on the inner weight matrices, and Nesterov SGD on the rest.

    `torch.optim.Muon` takes no convolutions. `lr` scales both parts: the matrices' rate is `lr * matrix_lr_ratio`.
    """

    def __init__(
        self,
        network: Network,
        lr: float,
        momentum: float,
        weight_decay: float,
        matrix_lr_ratio: float,
        matrix_decay: float,
    ) -> None:
        if not (matrix_lr_ratio > 0 and matrix_decay >= 0):
            raise ValueError(
                f"matrix_lr_ratio must be above 0 and matrix_decay at least 0, not {matrix_lr_ratio} and {matrix_decay}"
            )
        self.matrices = [each for each in network.backbone.parameters() if each.ndim > 1 and each.requires_grad][1:]
        others, taken = groups(network, lr, weight_decay), {id(each) for each in self.matrices}
        for group in others:
            group["params"] = [each for each in group["params"] if id(each) not in taken]
        rates = dict.fromkeys(("lr", "initial_lr"), lr * matrix_lr_ratio)
        inner = {"params": self.matrices, "weight_decay": matrix_decay, "momentum": 0, "nesterov": False, **rates}
        super().__init__([group for group in (*others, inner) if group["params"]], momentum, nesterov=True)

    def step(self, closure: Any = None) -> Any:
        result = closure() if closure else None
        for matrix in self.matrices:
            if (grad := matrix.grad) is not None:
                state = self.state[matrix]
                if not state:
                    state["velocity"] = torch.zeros_like(grad)
                velocity = state["velocity"].lerp_(grad, 1 - self.defaults["momentum"])
                grad.lerp_(velocity, self.defaults["momentum"])
                _orthogonalise(grad.movedim(1, -1))  # the channels-last order, which flattens without a copy
        super().step()
        return result


def _orthogonalise(update: Tensor) -> None:
    """Push every singular value towards 1, in place, by Newton-Schulz steps with Jordan's coefficients."""
    x = update.flatten(1).to(torch.bfloat16 if has_bfloat16(update.device.type) else torch.float32)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    update.copy_((x.T if tall else x).reshape(update.shape))
