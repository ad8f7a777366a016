"""A small residual network for any image size from 8 x 8 up."""

from collections.abc import Sequence

from torch import Tensor, nn

from tailfocus.errors import BadInput
from tailfocus.models.pooling import GlobalAverage

HALVE_FROM = 64  # pixels a side; the stages then cost about the same at any size
POOL_FROM = 4


def conv(inputs: int, outputs: int, pool: bool = False, stride: int = 1) -> nn.Sequential:
    """A 3 x 3 convolution, optionally a pooling that halves the sides, BatchNorm and ReLU."""
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)]
    if pool:
        layers.append(nn.MaxPool2d(2))  # before the norm, which then has a quarter of the pixels
    layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Residual(nn.Sequential):
    """Adds what its layers give to their input."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ConvNet(nn.Sequential):
    """A backbone: images [N, channels, H, W] -> features [N, widths[-1]].

    Args:
        channels: Of the images.
        size: Their height and width. From 64 pixels they are first halved by strided convolutions.
        widths: A stage for each: a convolution of that width, a pooling, and a residual block.
        depth: The convolutions in each residual block.
        stem: The width of a convolution before the stages, or 0 for none.
    """

    def __init__(
        self, channels: int, size: Sequence[int], widths: Sequence[int] = (32, 64, 128), depth: int = 1, stem: int = 0
    ) -> None:
        if not widths or min(widths) < 1 or depth < 1 or stem < 0:
            raise BadInput(f"widths and depth must be at least 1, and stem at least 0, not {widths}, {depth}, {stem}")
        layers: list[nn.Module] = []
        side = min(size)

        stem_width = stem or widths[0]
        while side >= HALVE_FROM:
            layers.append(conv(channels, stem_width, stride=2))
            channels = stem_width
            side //= 2
        if stem and not layers:
            layers.append(conv(channels, stem))
            channels = stem

        for width in widths:
            pool = side >= POOL_FROM
            layers.append(conv(channels, width, pool))
            layers.append(Residual(*(conv(width, width) for _ in range(depth))))
            channels = width
            if pool:
                side //= 2

        super().__init__(*layers, GlobalAverage())
        self.num_features = channels
