"""The `head` settings: fitting a network's head to convergence, with the run's loss and class weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tailfocus.callbacks import ClassBalance
from tailfocus.config.loss import default_tau, make_criterion, make_weighting
from tailfocus.config.settings import Config
from tailfocus.config.trainer import hardware_arguments
from tailfocus.data.module import ImageData
from tailfocus.data.sets import Splits
from tailfocus.devices import device_type
from tailfocus.errors import BadInput
from tailfocus.head.choosing import FittedHead, fit_head
from tailfocus.head.features import Encoder
from tailfocus.head.linear import Linear
from tailfocus.head.trials import Task
from tailfocus.losses.stock import targets_for
from tailfocus.metrics.prior import log_prior
from tailfocus.models.network import Network

DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class HeadFit(NamedTuple):
    """A fitted head, its loss on the training images, and the prior correction that it should still need."""

    head: FittedHead
    loss: float
    default_tau: float


def make_encoder(config: Config, network: Network) -> Encoder:
    """What gives the features of `network` on the run's device."""
    if not isinstance(network.head, nn.Linear):
        raise BadInput("head.fit puts a head on a backbone, but this model has a head of its own")
    device = torch.device(device_type(config["trainer"]["accelerator"]))
    return Encoder(network, device, config["data"]["batch_size"], config["trainer"]["enable_progress_bar"])


def training_dtype(config: Config) -> torch.dtype:
    """What `trainer.precision` computes in on this machine."""
    return DTYPES.get(hardware_arguments(config)["precision"], torch.float32)


def make_head(config: Config, splits: Splits, features: Tensor, network: Network) -> HeadFit:
    """A head for `network`, from the `features` [N, F] of the training images. The network stays as it is."""
    data = ImageData(splits)
    counts = data.counts.tolist()
    criterion = make_criterion(config, counts)
    weighting = make_weighting(config, criterion, data)
    ClassBalance(criterion, data.seen_counts(), weighting).apply_weights()
    if isinstance(criterion, nn.Module):
        criterion.to(features.device)

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return criterion(logits, targets_for(criterion, labels, len(counts)))

    start = Linear(**network.head.state_dict())
    if not config["init_from"]:
        start = start._replace(weight=torch.zeros_like(start.weight))

    tau = default_tau(criterion, weighting, data)
    task = Task(loss, start, correction=tau * log_prior(counts).to(features.device))
    pooled_width = getattr(network.backbone, "num_pooled_features", features.shape[1])
    head = fit_head(features, data.train, task, pooled_width, config["head"]["decay"], config["seed"])
    labels = torch.from_numpy(data.train.labels).to(features.device)
    return HeadFit(head, loss(head.linear.logits(features), labels).item(), tau)


def begin_with_fitted_head(config: Config, splits: Splits, network: Network, tau: float) -> None:
    """Fit the head of `network` before it is trained. `tau` is the correction that this training will leave to do."""
    features = make_encoder(config, network)(splits.sets["train"], training_dtype(config))
    fitted = make_head(config, splits, features, network)
    weight, bias = fitted.head.linear
    # The head saw every image once. Sampling and mixing show the rare classes more often, which moves the best bias.
    prior = log_prior(ImageData(splits).counts.tolist())
    shift = (tau - fitted.default_tau) * (prior - prior.mean())
    network.head.load_state_dict({"weight": weight, "bias": bias + shift.to(bias)})
    network.cpu().train()
