"""Any backbone of timm, with its own normalisation."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn


class TimmBackbone(nn.Module):
    def __init__(self, size: Sequence[int], name: str, pretrained: bool = True, freeze: bool = False) -> None:
        super().__init__()
        try:
            import timm
        except ImportError as error:
            raise ImportError('model=timm needs an extra; in the checkout, run: pip install -e ".[timm]"') from error
        # Only timm's own names: an "hf-hub:" name would need the network every time that the run is opened.
        if not timm.is_model(name):
            raise ValueError(f"name {name!r} is not a timm model; timm.list_pretrained() gives the names")
        try:
            settings = timm.models.get_pretrained_cfg(name)
            sized: dict[str, Any] = {"img_size": tuple(size)} if settings and settings.fixed_input_size else {}
            model: Any = timm.create_model(name, pretrained=pretrained, num_classes=0, **sized)
        except (RuntimeError, OSError) as error:
            raise ValueError(f"could not load {name}: {error}") from error
        self.model, self.mean, self.std = model, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        self.freeze = freeze
        self.requires_grad_(not freeze)
        with torch.no_grad():  # timm's `num_features` is before the last hidden layer, where there is one
            self.num_features = self.model.eval()(torch.zeros(1, len(self.mean), *size)).shape[1]
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.freeze)  # frozen also means BatchNorm's statistics

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)
