"""Heads: from a backbone's features [N, F] to logits [N, C]."""

import torch.nn.functional as F
from torch import Tensor, nn


class CosineHead(nn.Linear):
    """`scale` times the cosine between the features and each class's weights, as `LDAMLoss` needs."""

    def __init__(self, num_features: int, num_classes: int, scale: float) -> None:
        super().__init__(num_features, num_classes, bias=False)
        self.scale = scale
        self.weight.data = F.normalize(self.weight.data)  # a cosine's step size is 1 / length^2

    def forward(self, features: Tensor) -> Tensor:
        cosines = F.linear(F.normalize(features), F.normalize(self.weight))
        return self.scale * cosines


class Offset(nn.Module):
    """Follows a model that has its own head, and adds the starting `bias` that a sigmoid loss wants."""

    def __init__(self, bias: float) -> None:
        super().__init__()
        self.register_buffer("bias", Tensor([bias]))

    def forward(self, logits: Tensor) -> Tensor:
        return logits + self.get_buffer("bias")


def linear_head(num_features: int, num_classes: int, bias: float) -> nn.Linear:
    """A linear layer whose biases all start at `bias`."""
    head = nn.Linear(num_features, num_classes)
    nn.init.constant_(head.bias, bias)
    return head
