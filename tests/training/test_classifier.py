"""`Classifier` and `ImageData` under a plain Trainer, with nothing else of ours."""

import csv
from functools import partial
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from plain_lightning import CLASSES, images_and_labels, loader, network, trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from sklearn import metrics as sk
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAUROC, MulticlassF1Score
from torchvision.transforms import v2

from tailfocus import BadInput, Classifier, ImageData
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.losses import FocalLoss

SGD = partial(torch.optim.SGD, lr=0.1, momentum=0.9)


def classifier(**arguments):
    return Classifier(network(), nn.CrossEntropyLoss(), CLASSES, **arguments)


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize(
    ("arguments", "clip"),
    [
        ({}, None),
        ({"accumulate_grad_batches": 2}, None),
        ({"gradient_clip_val": 0.05}, nn.utils.clip_grad_norm_),
        ({"gradient_clip_val": 0.005, "gradient_clip_algorithm": "value"}, nn.utils.clip_grad_value_),
    ],
    ids=["plain", "accumulation", "norm", "value"],
)
def test_it_trains_as_a_plain_torch_loop_does(arguments, clip, floats):
    ours, fitted = classifier(optimizer=SGD), trainer(max_epochs=1, **arguments)
    fitted.fit(ours, loader(floats=floats))

    theirs, losses, every = network(), [], arguments.get("accumulate_grad_batches", 1)
    optimizer = SGD(theirs.parameters())
    for images, labels in loader():
        losses.append(nn.functional.cross_entropy(theirs(images), labels))
        (losses[-1] / every).backward()
        if len(losses) % every == 0:
            if clip:
                clip(theirs.parameters(), arguments["gradient_clip_val"])
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours.network.state_dict(), theirs.state_dict())
    torch.testing.assert_close(fitted.callback_metrics["train/loss"], torch.stack(losses).mean().detach())


@pytest.mark.parametrize("split", ["val", "test"])
def test_its_scores_are_scikit_learns_and_a_metric_is_one_line(split):
    module = classifier(metrics={"auroc": MulticlassAUROC(3)})
    trainer().fit(module, loader())
    run = trainer().validate if split == "val" else trainer().test
    (logged,) = run(module, loader(50, seed=1), verbose=False)

    images, labels = images_and_labels(50, seed=1)
    chances = module(images).softmax(1).detach()
    expected = {
        "balanced_accuracy": sk.balanced_accuracy_score(labels, chances.argmax(1)),
        "macro_f1": sk.f1_score(labels, chances.argmax(1), average="macro"),
        "recall/blue": sk.recall_score(labels, chances.argmax(1), average=None)[2],
        "nll": sk.log_loss(labels, chances),
        "auroc": sk.roc_auc_score(labels, chances, multi_class="ovr"),
    }
    assert {name: logged[f"{split}/{name}"] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert logged.get("val/score") == (logged["val/balanced_accuracy"] if split == "val" else None)


def test_predict_takes_images_with_or_without_labels():
    module, (images, _) = classifier(), images_and_labels()
    for batches in (loader(), loader(floats=False), DataLoader(images, 8)):
        torch.testing.assert_close(torch.cat(trainer().predict(module, batches)), module(images).detach())


def test_it_loads_from_a_checkpoint_given_its_parts():
    module, fitted = Classifier(network(), FocalLoss(), CLASSES), trainer()
    fitted.fit(module, loader())
    fitted.save_checkpoint("a.ckpt")
    loaded = Classifier.load_from_checkpoint("a.ckpt", network=network(), criterion=FocalLoss(), classes=CLASSES)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), rtol=0, atol=0)
    assert not loaded.network[0].weight.equal(network()[0].weight)


@pytest.mark.parametrize("monitor", ["val/score", "val/nll", "val/recall/blue", "val/auroc", "train/loss"])
def test_callbacks_can_monitor_every_score(monitor):
    module = classifier(train_counts=[200, 50, 10])
    module.metrics["auroc"] = MulticlassAUROC(3)
    kept = ModelCheckpoint("kept", monitor=monitor)
    fitted = trainer(
        max_epochs=9, enable_checkpointing=True, callbacks=[EarlyStopping(monitor, min_delta=9, patience=2), kept]
    )
    fitted.fit(module, loader(), loader(seed=1))
    assert fitted.current_epoch == 3
    assert Path(kept.best_model_path).exists()


def test_a_logger_gets_each_score_once_an_epoch_and_none_from_the_sanity_check():
    trainer(logger=CSVLogger("logs")).fit(classifier(train_counts=[200, 50, 10]), loader(), loader(seed=1))
    rows = list(csv.DictReader(next(Path("logs").rglob("metrics.csv")).read_text().splitlines()))
    for name in ("train/loss", "lr", "val/score", "val/tau", "val/few", "val/recall/red", "val/support/blue"):
        assert [(row["epoch"], row["step"]) for row in rows if row[name]] == [("0", "5"), ("1", "11")]


def test_fast_dev_run():
    fitted = trainer(fast_dev_run=True)
    fitted.fit(classifier(), loader(), loader(seed=1))
    assert (fitted.global_step, "val/score" in fitted.callback_metrics) == (1, True)


def test_only_the_networks_training_is_in_mixed_precision():
    seen = set()

    def augment(images):
        seen.add(("augment", (images @ images).dtype))
        return images

    module = classifier(augment=augment)
    module.network[0].register_forward_hook(lambda layer, _, out: seen.add((layer.training, out.dtype)))
    fitted = trainer(precision="bf16-mixed")
    fitted.fit(module, loader(), loader())
    fitted.test(module, loader(), verbose=False)
    fitted.predict(module, loader())
    assert seen == {("augment", torch.float32), (True, torch.bfloat16), (False, torch.float32)}


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: v2.Compose([each]), nn.Sequential])
def test_a_torchvision_transform_is_drawn_for_each_image(wrap):
    image = torch.rand(1, 3, 6, 6)
    module = classifier(augment=wrap(v2.RandomHorizontalFlip()))
    augmented, _ = module.augment_and_mix(image.expand(200, -1, -1, -1), torch.zeros(200))
    flipped = [each.equal(image[0].flip(2)) for each in augmented]
    assert 70 < sum(flipped) < 130


def test_a_metric_with_a_number_for_each_class_is_logged_by_class():
    (logged,) = trainer().test(classifier(metrics={"f": MulticlassF1Score(3, average=None)}), loader(), verbose=False)
    assert [logged[f"test/f/{name}"] for name in CLASSES] == pytest.approx(
        [logged[f"test/f1/{name}"] for name in CLASSES]
    )


def fitted_on(labels, criterion=None):
    module = Classifier(network(), criterion or nn.CrossEntropyLoss(), CLASSES)
    trainer().fit(module, DataLoader(TensorDataset(images_and_labels()[0], labels), 8))
    return module.state_dict()


def test_labels_may_be_a_column_of_any_type_or_soft():
    _, labels = images_and_labels()
    torch.testing.assert_close(fitted_on(labels[:, None].byte()), fitted_on(labels))
    smoothed = fitted_on(labels, nn.CrossEntropyLoss(label_smoothing=0.3))
    torch.testing.assert_close(fitted_on(nn.functional.one_hot(labels) * 0.7 + 0.1), smoothed)


def test_an_optimiser_that_steps_several_times_logs_the_mean_loss():
    fitted = trainer(max_epochs=1)
    fitted.fit(classifier(optimizer=partial(torch.optim.LBFGS, lr=1e-9, tolerance_change=0, max_iter=5)), loader())
    images, labels = images_and_labels()
    expected = nn.functional.cross_entropy(network()(images / 255), labels).item()
    assert fitted.callback_metrics["train/loss"].item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "loaders", "message"),
    [
        ({"metrics": {"accuracy": MulticlassAUROC(3)}}, loader(), "already called 'accuracy'"),
        ({"train_counts": [5, 0, 1]}, loader(), "3 numbers above 0"),
        ({}, [loader(), loader()], "one DataLoader at a time"),
        ({}, DataLoader(TensorDataset(torch.rand(2, 3, 6, 6), torch.tensor([0, -100])), 2), "from 0 to 2"),
    ],
)
def test_slips_are_named(arguments, loaders, message):
    with pytest.raises(BadInput, match=message):
        trainer().validate(classifier(**arguments), loaders)


def test_a_network_of_another_width_is_refused():
    with pytest.raises(BadInput, match=r"gives \[8, 3\] for 2 classes"):
        trainer().fit(Classifier(network(), nn.CrossEntropyLoss(), ["a", "b"]), loader())


def test_the_data_module_serves_a_module_that_knows_nothing_of_ours():
    class Foreign(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def training_step(self, batch):
            return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

        def test_step(self, batch):
            self.log("right", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    def image_set(seed):
        images, labels = images_and_labels(150, seed)
        return ImageSet.of(images.permute(0, 2, 3, 1).numpy(), labels.numpy())

    module, fitted = Foreign(), trainer(max_epochs=10)
    data = ImageData(Splits(CLASSES, {"train": image_set(0), "test": image_set(1)}), batch_size=16)
    fitted.fit(module, data)
    assert fitted.test(module, data, verbose=False)[0]["right"] > 0.8
