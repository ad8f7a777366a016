"""Applying any augmentation to a batch, whether it is ours, torchvision's or the user's."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from tailfocus.data.augment import Augmentation
from tailfocus.errors import BadInput

SLACK = 0.5  # how far beyond 0 and 1 interpolation or noise may take a pixel


class BatchAugmentation(nn.Module):
    """Applies `augment` to float images [N, C, H, W], and checks on the first batch what it returns."""

    def __init__(self, augment: Augmentation) -> None:
        super().__init__()
        if any(type(part).__name__ == "Normalize" for part in _parts(augment)):
            raise BadInput("augment must keep floats from 0 to 1: it skips validation, so normalise in the network")
        self.augment = augment
        self.each_image = _is_from_torchvision(augment)
        self.is_checked = False

    def forward(self, images: Tensor) -> Tensor:
        if self.is_checked:
            return self._augmented(images)
        try:
            augmented = self._augmented(images.clone())  # it may work in place
        except (TypeError, ValueError) as error:
            if not all(type(part).__module__.startswith(("torchvision.", "torch.")) for part in _parts(self.augment)):
                raise  # the user's own code keeps its traceback
            raise BadInput(f"augment must take one float image [C, H, W] from 0 to 1, but says: {error}") from error
        _check(images, augmented)
        self.is_checked = True
        return augmented

    def _augmented(self, images: Tensor) -> Tensor:
        if self.each_image:  # torchvision draws once a call, so it would change all images of a batch alike
            return torch.stack([self.augment(image).as_subclass(Tensor) for image in images])
        return self.augment(images)


def _parts(augment: object) -> Iterator[object]:
    """It, and all that it is composed of."""
    yield augment
    children = augment.children() if isinstance(augment, nn.Module) else ()
    for child in (*children, *getattr(augment, "transforms", ())):
        yield from _parts(child)


def _is_from_torchvision(augment: Augmentation) -> bool:
    ancestors = [ancestor for part in _parts(augment) for ancestor in type(part).__mro__]
    return any(ancestor.__module__.startswith("torchvision.") for ancestor in ancestors)


def _check(before: Tensor, after: Tensor) -> None:
    """Validation images are never augmented, so training images have to stay like them."""
    if not isinstance(after, Tensor):
        raise BadInput(f"augment must return a tensor, not {type(after).__name__}")
    if after.ndim != 4 or after.shape[:2] != before.shape[:2]:
        raise BadInput(f"augment was given images [N, C, H, W] of {list(before.shape)}, but gave {list(after.shape)}")

    low, high = after.min().item(), after.max().item()
    was_from_0_to_1 = before.min() >= 0 and before.max() <= 1
    left_the_range = was_from_0_to_1 and not -SLACK <= low <= high <= 1 + SLACK
    if left_the_range or not after.is_floating_point():
        raise BadInput(
            f"augment must return floats from 0 to 1, not {after.dtype} from {low:.3g} to {high:.3g}; "
            "leave scaling and normalising to the network"
        )
