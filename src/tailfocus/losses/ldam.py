import math
from typing import Any

from torch import Tensor

from tailfocus.losses.base import PerClass, class_counts, not_negative
from tailfocus.losses.cross_entropy import CrossEntropyLoss


class LDAMLoss(CrossEntropyLoss):
    """LDAM (Cao et al. 2019): CE(scale (cos - m_y on the labelled class)), m_c = max_margin (n_min / n_c)^(1/4).

    The logits must be cosines times `scale`, as `tailfocus.models.heads.CosineHead` gives them.
    """

    margins: Tensor

    def __init__(self, counts: PerClass, max_margin: float = 0.5, scale: float = 30.0, **shared: Any) -> None:
        super().__init__(counts=counts, **shared)
        if not 0 < scale < math.inf:
            raise ValueError(f"scale must be a finite number above 0, not {scale}")
        self.cosine_scale = scale
        sizes = class_counts(counts)
        margins = scale * not_negative("max_margin", max_margin) * (sizes.min() / sizes) ** 0.25
        self.register_buffer("margins", margins.float(), persistent=False)

    def margin(self, odds: Tensor, labels: Tensor | None) -> Tensor:
        margins = self.margins.to(odds)
        return odds + (margins if labels is None else margins[labels])
