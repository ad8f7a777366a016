import torch.nn.functional as F
from torch import Tensor, nn


class CosineHead(nn.Linear):
    """`scale` times the cosine between the features and each class's weights."""

    def __init__(self, num_features: int, num_classes: int, scale: float) -> None:
        super().__init__(num_features, num_classes, bias=False)
        self.scale = scale
        self.weight.data = F.normalize(self.weight.data)  # a cosine's step size is 1 / length^2

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


def make_head(num_features: int, num_classes: int, bias: float, cosine_scale: float | None) -> nn.Linear:
    if cosine_scale is not None:
        return CosineHead(num_features, num_classes, cosine_scale)
    head = nn.Linear(num_features, num_classes)
    nn.init.constant_(head.bias, bias)
    return head
