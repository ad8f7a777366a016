"""The `loss`, `weighting` and `correction` groups: the three ways to make up for class sizes after sampling."""

from typing import Any

import torch
from torch import nn

from tailfocus.config.instantiate import build, call, locate
from tailfocus.config.settings import Config
from tailfocus.data.module import ImageData
from tailfocus.errors import BadInput
from tailfocus.losses import Criterion, stock
from tailfocus.losses.weighting import Weighting
from tailfocus.metrics.correction import TauChooser
from tailfocus.metrics.prior import log_prior, remaining_tau


def make_criterion(config: Config, counts: list[int]) -> Any:
    """The loss, for classes with `counts` training images."""
    target = locate("loss", config["loss"])
    arguments = dict(target.keywords)
    if isinstance(arguments.get("alpha"), list):
        raise BadInput("loss.alpha is one number; for one a class, use +loss.weight=[...] or a weighting")
    is_stock = target.func.__module__.startswith("torch.nn.")
    if is_stock:
        _check_stock_loss(target.func, config)
        for name in ("weight", "pos_weight"):  # torch takes only tensors, which YAML doesn't have
            if isinstance(arguments.get(name), list):
                _check_one_for_each_class(name, arguments[name], len(counts))
                arguments[name] = torch.tensor(arguments[name], dtype=torch.float32)
    return call("loss", target.func, arguments, counts=counts, num_classes=len(counts))


def _check_stock_loss(loss: Any, config: Config) -> None:
    if loss not in stock.CLASSIFY_FROM_LOGITS:
        working = ", ".join(each.__name__ for each in stock.CLASSIFY_FROM_LOGITS)
        raise BadInput(f"loss: {loss.__name__} doesn't score logits against a class; of torch.nn, these do: {working}")
    if config["loss"].get("reduction") == "batchmean":
        raise BadInput(f"loss: {loss.__name__} has no reduction batchmean; use mean or sum")
    if loss is nn.MultiMarginLoss and config["mixing"]:
        raise BadInput("loss: MultiMarginLoss takes no mixed labels; set mixing=none")


def _check_one_for_each_class(name: str, weights: Any, num_classes: int) -> None:
    if len(weights) != num_classes or not all(isinstance(each, int | float) and each > 0 for each in weights):
        raise BadInput(f"loss.{name} needs {num_classes} numbers above 0, one for each class")


def make_weighting(config: Config, criterion: Any, data: ImageData) -> Weighting | None:
    """The class weights, from `weighting` or `loss.weight`, if there are any."""
    takes_weights = isinstance(criterion, (Criterion, *stock.TAKE_CLASS_WEIGHTS))
    own_weights = criterion.weight if takes_weights else None
    if own_weights is not None:
        if config["weighting"]:
            raise BadInput("loss.weight and weighting both set the class weights; use one")
        _check_one_for_each_class("weight", own_weights.tolist(), len(data.counts))
        criterion.weight = own_weights.float()
        return Weighting(criterion.weight.clone())

    if config["weighting"] and not takes_weights:
        raise BadInput(f"weighting needs a loss that takes class weights, and {type(criterion).__name__} doesn't")
    if config["weighting"] and data.sampling.q == 1:
        raise BadInput("balanced sampling leaves a weighting nothing to correct; use one of the two")
    # From the counts that sampling and mixing leave: they have already done part of the balancing.
    return build("weighting", config["weighting"], counts=data.seen_counts().tolist())


def starting_bias(criterion: Any, num_classes: int) -> float:
    """Where the loss wants the logits to start. Only ours have a wish."""
    return criterion.initial_bias(num_classes) if isinstance(criterion, Criterion) else 0.0


def make_tau_chooser(config: Config, default: float) -> TauChooser:
    """What chooses the prior correction's strength."""
    return call("correction", TauChooser, config["correction"], default=default)


def default_tau(criterion: Any, weighting: Weighting | None, data: ImageData) -> float:
    """The correction that is still needed after sampling, mixing, the final class weights and the loss."""
    seen = data.seen_counts()
    if weighting is not None:
        seen = seen * weighting.weights.numpy()
    share_learned = 1.0  # as by cross-entropy
    if isinstance(criterion, Criterion):
        share_learned = criterion.prior_sensitivity - criterion.tau
    return remaining_tau(data.counts.tolist(), share_learned * log_prior(seen.tolist()))
