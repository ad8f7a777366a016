"""One training, from top to bottom: data, network, loss, module, Trainer, fit, test, results.

`build("loss", config["loss"])` calls the `_target_` that conf/loss/<option>.yaml names, with the keys beside it. The
`make_...` functions do the same and check the combination. The step and the logging are in classifier.py. The run
folder, with its lock, its checkpoints and resuming, wraps this from runs/.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytorch_lightning as pl
import torch

from tailfocus.callbacks import BestEpoch, ClassBalance, History, StopIfDiverged
from tailfocus.callbacks.best_epoch import Candidate
from tailfocus.callbacks.history import Row
from tailfocus.classifier import Classifier
from tailfocus.config.callbacks import make_callbacks
from tailfocus.config.data import network_size
from tailfocus.config.instantiate import build
from tailfocus.config.loss import default_tau, make_criterion, make_tau_chooser, make_weighting, starting_bias
from tailfocus.config.network import make_model, make_network
from tailfocus.config.optimization import make_optimization
from tailfocus.config.settings import Config
from tailfocus.config.trainer import make_trainer, should_compile
from tailfocus.data.module import ImageData
from tailfocus.data.sets import Splits
from tailfocus.devices import device_type
from tailfocus.inference import network_outputs
from tailfocus.metrics.evaluation import raw_and_adjusted, validate
from tailfocus.metrics.names import added_scores
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.results import Results


class Trained(NamedTuple):
    """All that a training leaves."""

    results: Results
    selected: Candidate
    history: list[Row]
    steps: int
    test: Outputs


def train(
    config: Config,
    splits: Splits,
    folder: Path | None = None,
    resume_from: Path | None = None,
    attach: Callable[[pl.Trainer], None] | None = None,
) -> Trained:
    """Train, select an epoch, choose the prior correction, and score the test split.

    Args:
        config: conf/train.yaml with the user's overrides, as plain values.
        splits: The images, from `load_data`.
        folder: Where callbacks and the profiler may write.
        resume_from: A checkpoint of this very training.
        attach: Adds the run folder's loggers and checkpoints to the Trainer. Without it nothing is saved.
    """
    torch.manual_seed(config["seed"])
    device = device_type(config["trainer"]["accelerator"])
    classes = splits.classes
    counts = splits.counts()
    has_validation = "val" in splits.sets

    # Data
    mixing = build("mixing", config["mixing"])
    data = ImageData(
        splits,
        batch_size=config["data"]["batch_size"],
        sampling=build("sampling", config["sampling"]),
        mixing=mixing,
        seed=config["seed"],
        network_size=network_size(config["data"], splits.shape),
    )

    # Network: see models/
    model = make_model(config, splits.shape, len(classes), download=resume_from is None)

    # Loss: see losses/. It has a say in the network's head.
    criterion = make_criterion(config, counts)
    weighting = make_weighting(config, criterion, data)
    cosine_scale = getattr(criterion, "cosine_scale", None)
    network = make_network(model, data.train, starting_bias(criterion, len(classes)), cosine_scale, device)

    # Module
    optimization = make_optimization(config, network, has_validation)
    classifier = Classifier(
        network,
        criterion,
        classes,
        optimizer=optimization.optimizer,
        scheduler=optimization.scheduler,
        augment=build("augment", config["augment"]),
        mixing=mixing,
        train_counts=counts,
        tau_chooser=make_tau_chooser(config, default_tau(criterion, weighting, data)),
    )
    if should_compile(config, data.steps_per_epoch):
        classifier.compile_loss()

    # Trainer: on one GPU it gets the CudaGraphStrategy.
    history = History()
    best_epoch = BestEpoch()
    callbacks = [
        ClassBalance(criterion, data.seen_counts(), weighting),
        StopIfDiverged(),
        history,
        best_epoch,
        *optimization.callbacks,
        *make_callbacks(config, has_validation, folder),
        # Add yours here, or as an option in conf/callbacks.
    ]
    trainer = make_trainer(config, callbacks, folder)
    if attach:
        attach(trainer)

    # Fit. Validation data then chooses the epoch and the prior correction.
    trainer.fit(classifier, datamodule=data, ckpt_path=resume_from, weights_only=True)
    selected = best_epoch.select(trainer, classifier, data)
    val_outputs = None
    if has_validation:
        val_outputs = network_outputs(network, splits.sets["val"], trainer.strategy.root_device)
    validation = validate(val_outputs, counts, classifier.tau_chooser)

    # Test, once, when nothing is left to choose.
    (logged,) = trainer.test(classifier, datamodule=data, verbose=False)
    test, test_adjusted = raw_and_adjusted(classifier.outputs, counts, validation.correction)

    # Results
    results = Results(
        classes=classes,
        train_counts=counts,
        input_shape=list(splits.shape),
        cosine_scale=cosine_scale,
        selected_epoch=selected.epoch,
        selection=best_epoch.reason,
        correction=validation.correction,
        score=validation.score,
        val=validation.raw,
        val_adjusted=validation.adjusted,
        test=test,
        test_adjusted=test_adjusted,
        added=added_scores(logged),
        seconds=round(history.seconds, 2),
        device=device,
        precision=trainer.precision,
    )
    return Trained(results, selected, history.rows, trainer.global_step, classifier.outputs)
