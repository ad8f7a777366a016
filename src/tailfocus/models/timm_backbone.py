"""Any backbone of timm, with its own normalisation."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from tailfocus.errors import BadInput


class TimmBackbone(nn.Module):
    """Images [N, 3, H, W] -> features [N, num_features].

    Args:
        size: The images' height and width.
        name: One of `timm.list_pretrained()`.
        pretrained: Whether to download its weights.
        freeze: Whether they, and BatchNorm's statistics, stay as they are.
    """

    def __init__(self, size: Sequence[int], name: str, pretrained: bool = True, freeze: bool = False) -> None:
        super().__init__()
        self.model = _create(name, size, pretrained)
        self.mean = self.model.pretrained_cfg["mean"]
        self.std = self.model.pretrained_cfg["std"]
        self.freeze = freeze
        self.requires_grad_(not freeze)

        # timm's own `num_features` is before the last hidden layer, where there is one.
        self.eval()
        with torch.no_grad():
            self.num_features = self.model(torch.zeros(1, len(self.mean), *size)).shape[1]
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.freeze)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)


def _create(name: str, size: Sequence[int], pretrained: bool) -> Any:
    try:
        import timm
    except ImportError as error:
        raise BadInput('model=timm needs an extra; in the checkout, run: pip install -e ".[timm]"') from error
    # Only timm's own names: an "hf-hub:" name would need the network every time that the run is opened.
    if not timm.is_model(name):
        raise BadInput(f"name {name!r} is not a timm model; timm.list_pretrained() gives the names")
    try:
        settings = timm.models.get_pretrained_cfg(name)
        if settings and settings.fixed_input_size:
            return timm.create_model(name, pretrained=pretrained, num_classes=0, img_size=tuple(size))
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    except (RuntimeError, OSError) as error:
        raise BadInput(f"could not load {name}: {error}") from error
