"""Muon (Jordan et al. 2024, https://kellerjordan.github.io/posts/muon/): momentum, made orthogonal."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD

from tailfocus.devices import has_bfloat16
from tailfocus.errors import BadInput
from tailfocus.optim.groups import head_parameters, parameter_groups
from tailfocus.optim.optimizers import check_momentum, leave_unscaling_to_lightning

NEWTON_SCHULZ_STEPS = 3


class Muon(SGD):
    """Muon on the inner weight matrices, and Nesterov SGD on the rest. `torch.optim.Muon` takes no convolutions.

    Args:
        network: Any network that gives logits.
        lr: The rate of SGD. It scales the matrices' rate too.
        momentum: Of both parts.
        weight_decay: Of the first layer's and the head's weights.
        matrix_lr_ratio: The inner matrices' rate is `lr * matrix_lr_ratio`.
        matrix_decay: The inner matrices' weight decay.
    """

    def __init__(
        self,
        network: nn.Module,
        lr: float,
        momentum: float,
        weight_decay: float,
        matrix_lr_ratio: float,
        matrix_decay: float,
    ) -> None:
        check_momentum(momentum, nesterov=True)
        if not matrix_lr_ratio > 0:
            raise BadInput(f"matrix_lr_ratio must be above 0, not {matrix_lr_ratio}")
        if not matrix_decay >= 0:
            raise BadInput(f"matrix_decay must be at least 0, not {matrix_decay}")

        self.matrices = inner_matrices(network)
        taken = set(self.matrices)
        groups = parameter_groups(network, lr, weight_decay)
        for group in groups:
            group["params"] = [parameter for parameter in group["params"] if parameter not in taken]
        # `step` applies the matrices' momentum itself, so SGD only has to subtract and decay.
        plain_descent = {"momentum": 0, "nesterov": False, "lr": lr * matrix_lr_ratio, "weight_decay": matrix_decay}
        groups.append({"params": self.matrices, **plain_descent})

        super().__init__([group for group in groups if group["params"]], lr, momentum, nesterov=True, fused=True)
        self.defaults["capturable"] = True  # torch's word for: `step` reads no value on the host
        leave_unscaling_to_lightning(self)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Replace each inner matrix's gradient with its orthogonalised momentum, then take SGD's step."""
        loss = closure() if closure else None
        momentum = self.defaults["momentum"]
        for matrix in self.matrices:
            gradient = matrix.grad
            if gradient is None:
                continue
            state = self.state[matrix]
            if "velocity" not in state:
                state["velocity"] = torch.zeros_like(gradient)
            velocity = state["velocity"].lerp_(gradient, 1 - momentum)
            gradient.lerp_(velocity, momentum)  # Nesterov's look ahead

            kernel = gradient.movedim(1, -1)  # the channels-last order, which flattens without a copy
            kernel.copy_(orthogonalised(kernel.flatten(1)).reshape(kernel.shape))
        super().step()
        return loss


def inner_matrices(network: nn.Module) -> list[Tensor]:
    """The trainable weight matrices and kernels, except those that touch the pixels or the classes."""
    head = head_parameters(network)
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    matrices: list[Tensor] = [parameter for parameter in trainable if parameter.ndim > 1 and parameter not in head]
    if not matrices:
        return []
    _first_layer, *inner = matrices
    return inner


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` [rows, columns] with its singular vectors kept and its singular values pushed towards 1.

    Each Newton-Schulz step maps every singular value s to a s + b s^3 + c s^5.
    """
    rows, columns = matrix.shape
    if rows > columns:
        return orthogonalised(matrix.T).T  # so that the Gram matrix is the smaller of the two

    a, b, c = 3.4445, -4.775, 2.0315
    x = matrix.bfloat16() if has_bfloat16(matrix.device.type) else matrix.float()
    x = x / (x.norm() + 1e-7)  # no singular value is above 1 now
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)  # b G + c G G, in one kernel
        x = torch.addmm(x, polynomial, x, beta=a)  # a X + (b G + c G G) X
    return x
