"""Mixup (Zhang et al. 2018) and CutMix (Yun et al. 2019), with a partner that favours rare classes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tailfocus.data.augment import check_share, random_boxes
from tailfocus.errors import BadInput


@dataclass(frozen=True)
class Mixing:
    """Mixes each image of a batch's first half with its partner in the second half.

    The partner's share of a mix is uniform from 0 to 1.

    Args:
        probability: The share of images that are mixed.
        cutmix: The share of those that get a box of the partner (CutMix). The others are blended with it (mixup).
        partner_q: `ImageData` draws a partner from a class of n images with probability n^-partner_q.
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
        """Images [2N, C, H, W] and labels [2N] in; mixed images [N, C, H, W] and soft targets [N, classes] out."""
        if labels.ndim != 1:
            raise BadInput("mixing takes class indices, not soft targets")
        half = math.ceil(len(images) / 2)
        own, partner = images[:half], images[-half:]
        own_label, partner_label = labels[:half, None], labels[-half:, None]

        share, mix_draw, cut_draw = torch.rand(3, half, device=images.device)
        share = share * (mix_draw < self.probability)
        is_cut = cut_draw < self.cutmix
        share_by_pixel = torch.where(is_cut.view(-1, 1, 1, 1), random_boxes(own, share), share.view(-1, 1, 1, 1))

        true_share = share_by_pixel.mean((2, 3))  # a box has whole pixels, so it isn't quite `share`
        targets = images.new_zeros(half, num_classes)
        targets.scatter_(1, own_label, 1 - true_share)
        targets.scatter_add_(1, partner_label, true_share)
        return own.lerp(partner, share_by_pixel), targets
