"""The `model` group. Kept apart from training, so that `predict` doesn't import Lightning."""

from typing import Any

from tailfocus.build.calls import make
from tailfocus.build.data import MIN_SIDE
from tailfocus.models.network import Network
from tailfocus.config.settings import Config


def make_network(config: Config, shape: tuple[int, ...], num_classes: int, fresh: bool, **head: Any) -> Network:
    """`fresh` is false where weights are about to be loaded, so that none are downloaded."""
    size = [config["data"]["size"]] * 2 if config["data"]["size"] else list(shape[:2])
    if min(size) < MIN_SIDE:
        raise ValueError(f"the images are {size[0]} x {size[1]}; enlarge them with data.size={MIN_SIDE}")
    node = config["model"] | ({} if fresh or "pretrained" not in config["model"] else {"pretrained": False})
    neutral: Config = {"mean": [0.0] * shape[2], "std": [1.0] * shape[2]}
    return Network(make("model", node, channels=shape[2], size=size), num_classes, size, **neutral | head)
