"""What a network answered on a whole split."""

from typing import NamedTuple

from torch import Tensor


class Outputs(NamedTuple):
    """Raw logits [N, C] and the true labels [N], on the CPU."""

    logits: Tensor
    labels: Tensor
