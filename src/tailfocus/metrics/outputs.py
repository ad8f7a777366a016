"""What a network answered on a whole split."""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Outputs(NamedTuple):
    """Raw logits [N, C] and the true labels [N], on the CPU. `groups` [N] says which images belong together."""

    logits: Tensor
    labels: Tensor
    groups: np.ndarray | None = None

    def only(self, chosen: np.ndarray) -> "Outputs":
        """Those of the images that the mask `chosen` [N] picks."""
        groups = None if self.groups is None else self.groups[chosen]
        return Outputs(self.logits[chosen], self.labels[chosen], groups)
