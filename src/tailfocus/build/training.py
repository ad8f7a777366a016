"""Everything else that a training run needs."""

import numpy as np
import pytorch_lightning as pl
import torch
from hydra.utils import instantiate

from tailfocus.build.calls import call, check_type, make
from tailfocus.build.network import make_network
from tailfocus.data.module import ImageData
from tailfocus.data.sets import Splits
from tailfocus.classifier import Classifier
from tailfocus.engine.trainer import trainer_for
from tailfocus.losses import Criterion
from tailfocus.losses.weighting import Weighting
from tailfocus.metrics.correction import Chooser
from tailfocus.metrics.prior import log_prior, remaining_tau
from tailfocus.config.settings import Config

COMPILE_FROM_STEPS = 40_000  # on a GPU; see docs/performance.md


def make_trainer(config: Config) -> pl.Trainer:
    arguments = instantiate(config["trainer"], _convert_="all")
    for key in ("gradient_clip_val", "enable_progress_bar"):  # the module and the train command see to these
        arguments.pop(key)
    check_type("trainer.max_epochs", arguments["max_epochs"], int)
    if arguments["max_epochs"] < 1 or 0 in (arguments["max_steps"], arguments["limit_train_batches"]):
        raise ValueError("trainer.max_epochs, max_steps and limit_train_batches must be above 0")
    for key, way in (("accumulate_grad_batches", "data.batch_size"), ("fast_dev_run", "debug=one_batch")):
        if key in arguments:
            raise ValueError(f"trainer.{key} is not supported; use {way}")
    if config["trainer"]["gradient_clip_val"] and arguments["precision"] == "16-mixed":
        raise ValueError("trainer.gradient_clip_val would clip float16's scaled gradients; use another precision")
    return call("trainer", trainer_for, arguments)


def make_chooser(config: Config, data: Splits, default: float) -> Chooser:
    facts = {"train_counts": data.counts(), "val_counts": data.counts("val"), "default": default}
    return call("correction", Chooser, config["correction"], **facts)


def make_module(config: Config, data: Splits, device: torch.device, fresh: bool) -> Classifier:
    _check_settings(config)
    torch.manual_seed(config["seed"])
    parts = {group: make(group, config[group]) for group in ("augment", "sampling", "mixing")}
    batches = call(
        "data", ImageData, {"batch_size": config["data"]["batch_size"]}, splits=data, seed=config["seed"], **parts
    )
    criterion = make("loss", config["loss"], counts=data.counts())
    head = {"bias": criterion.initial_bias(len(data.classes)), "cosine_scale": criterion.cosine_scale}
    long_enough = device.type == "cuda" and batches.steps * config["trainer"]["max_epochs"] >= COMPILE_FROM_STEPS
    network = make_network(config, data.shape, len(data.classes), fresh, **head, **_pixel_statistics(data))
    check_type("trainer.gradient_clip_val", config["trainer"]["gradient_clip_val"], float | None)
    return Classifier(
        network=network,
        criterion=criterion,
        optimizer=lambda network: make("optimizer", config["optimizer"], network=network),
        schedule=make("schedule", config["schedule"]),
        data=batches,
        weighting=_weighting(config, criterion, batches),
        gradient_clip_val=config["trainer"]["gradient_clip_val"],
        capture=config["capture"],
        compile=long_enough if config["compile"] == "auto" else config["compile"],
    )


def default_tau(module: Classifier) -> float:
    """What sampling, mixing, the final weights and the loss leave uncorrected."""
    seen = module.data.seen_counts() * (1 if module.weighting is None else module.weighting.weights.numpy())
    learned = (module.criterion.prior_sensitivity - module.criterion.tau) * log_prior(seen.tolist())
    return remaining_tau(module.data.counts.tolist(), learned)


def _pixel_statistics(data: Splits) -> dict[str, list[float]]:
    train = data.sets["train"]
    sample = train.images(slice(None, None, max(1, len(train) * train.store[0].size // 2**21)))
    channels = np.ascontiguousarray(sample.reshape(-1, data.shape[2]).T) / 255
    return {"mean": channels.mean(1).tolist(), "std": channels.std(1).clip(0.01).tolist()}


def _check_settings(config: Config) -> None:
    check_type("seed", config["seed"], int)
    check_type("capture", config["capture"], bool)
    if not 0 <= config["seed"] < 2**63:
        raise ValueError(f"seed must be from 0 to 2^63 - 1, not {config['seed']}")
    if config["compile"] not in ("auto", True, False):
        raise ValueError(f"compile must be auto, true or false, not {config['compile']!r}")
    if config["loss"].get("reduction") == "none":
        raise ValueError("loss.reduction=none gives no single number to train on; use mean, batchmean or sum")
    if config["model"].get("freeze") and not config["model"].get("pretrained"):
        raise ValueError("model.freeze=true would keep random weights for good; set model.pretrained=true")


def _weighting(config: Config, criterion: Criterion, batches: ImageData) -> Weighting | None:
    if criterion.weight is not None:
        if config["weighting"]:
            raise ValueError("loss.weight and weighting both set the class weights; use one")
        if len(criterion.weight) != len(batches.counts) or not criterion.weight.all():
            raise ValueError(f"loss.weight needs {len(batches.counts)} numbers above 0, one for each class")
        criterion.weight = criterion.weight.float()
        return Weighting(criterion.weight.clone())
    if config["weighting"] and batches.sampling.q == 1:
        raise ValueError("balanced sampling leaves a weighting nothing to correct; use one of the two")
    # From what sampling and mixing leave, so that nothing corrects twice.
    return make("weighting", config["weighting"], counts=batches.seen_counts().tolist())
