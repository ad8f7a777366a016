"""The CIFAR ResNet of He et al. 2016, with shortcuts that have no parameters."""

import torch.nn.functional as F
from torch import Tensor, nn

from tailfocus.models.pooling import GlobalAverage


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.extra = (outputs - inputs) // 2
        self.first, self.second = conv(inputs, outputs, 2 if self.extra else 1), conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.extra, self.extra)) if self.extra else x
        return self.second(self.first(x).relu_()).add_(shortcut).relu_()


class ResNet(nn.Sequential):
    """Three stages of `blocks` blocks: 6 x blocks + 2 layers."""

    def __init__(self, channels: int, blocks: int = 5, width: int = 16) -> None:
        if blocks < 1 or width < 2 or width % 2:
            raise ValueError(f"blocks must be at least 1 and width even and at least 2, not {blocks} and {width}")
        widths = [width * factor for factor in (1, 2, 4) for _ in range(blocks)]
        stages = [Block(inputs, outputs) for inputs, outputs in zip([width, *widths], widths, strict=False)]
        super().__init__(conv(channels, width), nn.ReLU(inplace=True), *stages, GlobalAverage())
        self.num_features = widths[-1]
