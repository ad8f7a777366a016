"""The CIFAR ResNet of He et al. 2016, with shortcuts that have no parameters."""

import torch.nn.functional as F
from torch import Tensor, nn

from tailfocus.errors import BadInput
from tailfocus.models.pooling import GlobalAverage


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """A 3 x 3 convolution with He's initialisation, and BatchNorm."""
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """Two convolutions and a shortcut. A block that adds channels also halves the sides."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.new_channels = outputs - inputs
        self.first = conv(inputs, outputs, stride=2 if self.new_channels else 1)
        self.second = conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x
        if self.new_channels:  # every second pixel, between channels of zeros
            zeros = self.new_channels // 2
            shortcut = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, zeros, zeros))
        x = self.first(x).relu_()
        x = self.second(x)
        return x.add_(shortcut).relu_()


class ResNet(nn.Sequential):
    """A backbone of 6 x blocks + 2 layers: images [N, channels, H, W] -> features [N, 4 x width].

    Args:
        channels: Of the images.
        blocks: In each of the three stages. 5 makes ResNet-32.
        width: Of the first stage. Each further one doubles it.
    """

    def __init__(self, channels: int, blocks: int = 5, width: int = 16) -> None:
        if blocks < 1 or width < 2 or width % 2:
            raise BadInput(f"blocks must be at least 1 and width even and at least 2, not {blocks} and {width}")
        layers: list[nn.Module] = []
        inputs = width
        for outputs in (width, 2 * width, 4 * width):
            for _ in range(blocks):
                layers.append(Block(inputs, outputs))
                inputs = outputs
        stem = conv(channels, width)
        super().__init__(stem, nn.ReLU(inplace=True), *layers, GlobalAverage())
        self.num_features = inputs
