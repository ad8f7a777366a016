"""The whole classifier, as it is trained and exported."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tailfocus.models.heads import make_head


class Network(nn.Module):
    """Images [N, C, H, W] from 0 to 1 in, logits out: resize, normalise, backbone, head.

    A backbone maps images to [N, num_features]. One with `mean` and `std` of its own is normalised with those.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        num_classes: int,
        size: Sequence[int],
        mean: Sequence[float],
        std: Sequence[float],
        bias: float = 0.0,
        cosine_scale: float | None = None,
    ) -> None:
        super().__init__()
        self.backbone, self.size = backbone, tuple(size)
        self.head = make_head(getattr(backbone, "num_features"), num_classes, bias, cosine_scale)  # noqa: B009
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(getattr(backbone, name, values)).view(1, -1, 1, 1))
        self.to(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = F.interpolate(images, self.size, mode="bilinear", antialias=images.shape[2] > self.size[0])
        # Broadcasting gives a grey image the three channels of a pretrained backbone.
        return self.backbone(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 would round a logit of 20 to an eighth
            return self.head(features.float())
