"""A small residual network for any image size from 8 x 8 up."""

from collections.abc import Sequence

from torch import Tensor, nn

from tailfocus.models.pooling import GlobalAverage


def conv(inputs: int, outputs: int, pool: bool = False, stride: int = 1) -> nn.Sequential:
    # Pooling before the norm leaves it a quarter of the pixels.
    pooling = [nn.MaxPool2d(2)] if pool else []
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, *pooling, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ConvNet(nn.Sequential):
    """A stage for each of `widths`: a convolution, a pooling and `depth` residual convolutions.

    `stem` adds a convolution of that width before them. Images over 63 pixels are first halved by strided ones.
    """

    def __init__(
        self, channels: int, size: Sequence[int], widths: Sequence[int] = (32, 64, 128), depth: int = 1, stem: int = 0
    ) -> None:
        if not widths or min(widths) < 1 or depth < 1 or stem < 0:
            raise ValueError(f"widths and depth must be at least 1, and stem at least 0, not {widths}, {depth}, {stem}")
        layers: list[nn.Module] = []
        side = min(size)
        while side >= 64 or (stem and not layers):
            stride = 2 if side >= 64 else 1
            layers.append(conv(channels, stem or widths[0], stride=stride))
            channels, side = stem or widths[0], side // stride
        for width in widths:
            pool = side >= 4
            layers += [conv(channels, width, pool), Residual(*(conv(width, width) for _ in range(depth)))]
            channels, side = width, side // 2 if pool else side
        super().__init__(*layers, GlobalAverage())
        self.num_features = channels
