from torch import Tensor, nn


class GlobalAverage(nn.Module):
    """[N, C, H, W] -> [N, C].

    `AdaptiveAvgPool2d` hands back a channels-first gradient, on which the next kernel is many times slower.
    """

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).mean((1, 2))
