"""One run, from top to bottom. `fit`: data, network, loss, module, Trainer, fit. `train`: that, then test and results.

`build("loss", config["loss"])` calls the `_target_` that conf/loss/<option>.yaml names, with the keys beside it. The
`make_...` functions do the same and check the combination. The step and the logging are in classifier.py. The run
folder, with its lock, its checkpoints and resuming, wraps this from runs/.
"""

import gc
from typing import NamedTuple

import pytorch_lightning as pl
import torch

from tailfocus.callbacks import BestEpoch, ClassBalance, History, Progress, StopIfDiverged
from tailfocus.callbacks.best_epoch import Candidate
from tailfocus.callbacks.history import Row
from tailfocus.classifier import Classifier
from tailfocus.config.callbacks import make_callbacks
from tailfocus.config.data import network_size
from tailfocus.config.earlier import take_over
from tailfocus.config.head import begin_with_fitted_head
from tailfocus.config.instantiate import build
from tailfocus.config.loss import default_tau, make_criterion, make_tau_chooser, make_weighting, starting_bias
from tailfocus.config.network import make_model, make_network
from tailfocus.config.optimization import make_optimization
from tailfocus.config.settings import Config
from tailfocus.config.trainer import make_trainer, should_compile
from tailfocus.cross_validation import cross_validate
from tailfocus.data.module import ImageData
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.devices import device_type
from tailfocus.inference import network_outputs, with_unseen
from tailfocus.keeper import FoldResult, Keeper
from tailfocus.metrics.evaluation import choose_correction, evaluate
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.results import Results
from tailfocus.models.network import Network


class Fitted(NamedTuple):
    """A trained network, holding the weights of the `selected` epoch, and what it was trained with."""

    network: Network
    classifier: Classifier
    data: ImageData
    trainer: pl.Trainer
    history: History
    selected: Candidate
    selection: str  # why that epoch, in words

    def outputs(self, images: ImageSet) -> Outputs:
        """The network's answers on `images`."""
        return network_outputs(self.network, images, self.trainer.strategy.root_device)


class Trained(NamedTuple):
    """All that a run leaves. `outputs` has "val" and "test", as far as they exist."""

    results: Results
    outputs: dict[str, Outputs]
    network: Network
    selected: Candidate  # its weights, as the run's checkpoint holds them
    history: list[Row]
    steps: int


def fit(config: Config, splits: Splits, keeper: Keeper, progress: Progress) -> Fitted:
    """Train one network.

    Args:
        config: conf/train.yaml with the user's overrides, as plain values.
        splits: The images. "val", if it is there, selects the epoch.
        keeper: Adds the loggers and the checkpoints, and says where to resume.
        progress: The run's progress bar.
    """
    torch.manual_seed(config["seed"])
    device = device_type(config["trainer"]["accelerator"])
    classes = splits.classes
    has_validation = "val" in splits.sets
    is_new = keeper.checkpoint() is None  # or else the weights come from there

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
    counts = data.counts.tolist()

    # Network: by default the backbone of models/convnet.py. `make_network` gives it its normalisation and its head.
    model = make_model(config, splits.shape, len(classes), download=is_new and not config["init_from"])

    # Loss: by default that of losses/focal.py. It has a say in the head.
    criterion = make_criterion(config, counts)
    weighting = make_weighting(config, criterion, data)
    tau = default_tau(criterion, weighting, data)
    cosine_scale = None if config["head"]["fit"] else getattr(criterion, "cosine_scale", None)
    network = make_network(model, data.train, starting_bias(criterion, len(classes)), cosine_scale, device)
    if config["init_from"] and is_new:
        take_over(keeper.earlier_network(), network, classes, config["model"])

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
        tau_chooser=make_tau_chooser(config, tau),
        val_groups=data.val_groups(),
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
        *make_callbacks(config, has_validation, keeper.folder),
        # Add yours here, or as an option in conf/callbacks.
    ]
    trainer = make_trainer(config, callbacks, progress, keeper.folder)

    # Fit. A pretrained backbone first gets a head that suits it, so that a random one can't spoil its features.
    if config["head"]["fit"] and is_new:
        begin_with_fitted_head(config, splits, network, tau)
    keeper.attach(trainer)
    trainer.fit(classifier, datamodule=data, ckpt_path=keeper.checkpoint(), weights_only=True)
    selected = best_epoch.select(trainer, classifier, data)
    return Fitted(network, classifier, data, trainer, history, selected, best_epoch.reason)


def train(config: Config, splits: Splits, keeper: Keeper | None = None) -> Trained:
    """Fit, choose the prior correction, and score. `splits` are from `load_data`. Only a keeper saves anything."""
    keeper = keeper or Keeper()
    folds = config["data"]["folds"]
    progress = Progress(folds)
    outputs: dict[str, Outputs] = {}
    seconds = 0.0

    # Under `data.folds`, a network for each fold comes first, and their pooled answers stand in for validation data.
    def fit_and_score(fold: int, others: Splits, held_out: ImageSet, fold_keeper: Keeper) -> FoldResult:
        fitted = fit(config, others, fold_keeper, progress.at_fold(fold))
        result = FoldResult(fitted.outputs(held_out).logits, fitted.history.seconds)
        del fitted
        gc.collect()  # a Trainer is full of cycles, which would hold this fold's tensors through the next
        return result

    if folds:
        outputs["val"], seconds = cross_validate(splits, fit_and_score, keeper)

    # The network that the run keeps. Validation data then chooses its prior correction.
    fitted = fit(config, splits, keeper, progress.at_fold(None))
    classifier, trainer = fitted.classifier, fitted.trainer
    if "val" in splits.sets:
        outputs["val"] = fitted.outputs(splits.sets["val"])
    correction, score = choose_correction(outputs.get("val"), splits.counts(), classifier.tau_chooser)

    # Test, once, when nothing is left to choose.
    if "test" in splits.sets:
        trainer.test(classifier, datamodule=fitted.data, verbose=False)
        outputs["test"] = classifier.outputs._replace(groups=splits.sets["test"].groups)

    # Results
    evaluation = evaluate(
        splits.classes, splits.counts(), correction, with_unseen(outputs, splits), folds, splits.notes
    )
    results = Results(
        **vars(evaluation),
        input_shape=list(splits.shape),
        cosine_scale=getattr(fitted.network.head, "scale", None),
        score=score,
        selected_epoch=fitted.selected.epoch,
        selection="the last, as in each fold" if folds else fitted.selection,
        added=classifier.added_scores(outputs[evaluation.reported_split]),
        seconds=round(seconds + fitted.history.seconds, 2),
        device=trainer.strategy.root_device.type,
        precision=trainer.precision,
    )
    return Trained(results, outputs, fitted.network, fitted.selected, fitted.history.rows, trainer.global_step)
