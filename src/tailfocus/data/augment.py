"""Augmentations of a whole batch: uint8 [N, H, W, C] in, float [N, C, H, W] from 0 to 1 out.

Each runs on the batch's device with fixed shapes and never waits for it, so it can be captured.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


def to_float(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float().div_(255)  # the permutation leaves it channels-last


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")


def random_boxes(images: Tensor, areas: Tensor) -> Tensor:
    """Masks [N, 1, H, W] of one box each, wholly inside the picture, with about these shares of its area."""
    spans = []
    for size in images.shape[2:]:
        length = (areas.sqrt() * size).round()[:, None]
        start = (torch.rand_like(length) * (size - length + 1)).floor()
        position = torch.arange(size, device=images.device)
        spans.append((position >= start) & (position < start + length))
    return spans[0][:, None, :, None] & spans[1][:, None, None, :]


@dataclass(frozen=True)
class CropFlip:
    """Moves each image by up to `shift` of its side, filling with black, and mirrors half of them if `flip`."""

    shift: float = 0.125
    flip: bool = True

    def __post_init__(self) -> None:
        check_share("shift", self.shift)

    def __call__(self, images: Tensor) -> Tensor:
        count, height, width, channels = images.shape
        pad, device = round(self.shift * min(height, width)), images.device
        if not pad and not self.flip:
            return to_float(images)
        top, left = torch.randint(2 * pad + 1, (2, count, 1), device=device)
        rows, columns = top + torch.arange(height, device=device), left + torch.arange(width, device=device)
        if self.flip:
            columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
        padded = F.pad(images, (0, 0, pad, pad, pad, pad))
        strips = padded[torch.arange(count, device=device)[:, None], rows]
        return to_float(strips.gather(2, columns[:, None, :, None].expand(count, height, width, channels)))


@dataclass(frozen=True)
class Strong:
    """A random affine map, colour jitter, and a grey box over up to `erase` of the area."""

    shift: float = 0.125
    flip: bool = True
    degrees: float = 15.0
    zoom: float = 0.2
    colour: float = 0.3
    erase: float = 0.25

    def __post_init__(self) -> None:
        for name in ("shift", "zoom", "colour", "erase"):
            check_share(name, getattr(self, name))
        if not 0 <= self.degrees <= 180:
            raise ValueError(f"degrees must be from 0 to 180, not {self.degrees}")

    def __call__(self, images: Tensor) -> Tensor:
        noise = torch.rand(10, len(images), device=images.device) * 2 - 1
        x = self._jitter(self._warp(to_float(images), noise[:6]), noise[6:9, :, None, None, None])
        return x.masked_fill_(random_boxes(x, noise[9].abs() * self.erase), 0.5)

    def _warp(self, x: Tensor, noise: Tensor) -> Tensor:
        angle, (wide, tall), (dx, dy) = noise[0] * math.radians(self.degrees), 1 + self.zoom * noise[1:3], noise[3:5]
        wide = wide.copysign(noise[5]) if self.flip else wide
        cos, sin, reach = angle.cos(), angle.sin(), 2 * self.shift  # the grid runs from -1 to 1
        theta = torch.stack([wide * cos, -tall * sin, reach * dx, wide * sin, tall * cos, reach * dy], 1)
        grid = F.affine_grid(theta.view(-1, 2, 3), list(x.shape), align_corners=False)
        return F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)

    def _jitter(self, x: Tensor, noise: Tensor) -> Tensor:
        brightness, contrast, saturation = 1 + self.colour * noise
        grey = x.mean(1, keepdim=True)
        x = grey.mean((2, 3), keepdim=True).lerp(grey.lerp(x, saturation), contrast)
        return x.mul_(brightness).clamp_(0, 1)
