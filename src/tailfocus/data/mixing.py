"""Mixup (Zhang et al. 2018) and CutMix (Yun et al. 2019), with a partner that favours rare classes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tailfocus.data.augment import check_share, random_boxes


@dataclass(frozen=True)
class Mixing:
    """Mixes the share `probability` of images: the share `cutmix` of those by CutMix, the others by mixup.

    The partner is drawn with probability n^-partner_q, and its share of the mix is uniform from 0 to 1.
    """

    probability: float = 1.0
    cutmix: float = 0.5
    partner_q: float = 0.7

    def __post_init__(self) -> None:
        for name in ("probability", "cutmix", "partner_q"):
            check_share(name, getattr(self, name))

    @property
    def partner_share(self) -> float:
        """How much of all label weight comes from partners."""
        return self.probability / 2

    def __call__(self, images: Tensor, labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
        """The first half of a batch, mixed with the second, and its soft targets."""
        (own, partner), (own_label, partner_label) = images.chunk(2), labels[:, None].chunk(2)
        share, mixed, cut = torch.rand(3, len(own), device=images.device)
        share = share * (mixed < self.probability)
        by_pixel = torch.where((cut < self.cutmix).view(-1, 1, 1, 1), random_boxes(own, share), share.view(-1, 1, 1, 1))
        share = by_pixel.mean((2, 3))
        targets = images.new_zeros(len(own), num_classes).scatter_(1, own_label, 1 - share)
        return own.lerp(partner, by_pixel), targets.scatter_add_(1, partner_label, share)
