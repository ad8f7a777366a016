"""`CudaGraphStrategy` with a module that knows nothing of tailfocus, against the same module without it."""

import random
from functools import partial

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from plain_lightning import images_and_labels, loader, network, trainer
from pytorch_lightning.callbacks import EMAWeightAveraging, LambdaCallback
from torch import nn
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch.utils.data import DataLoader
from torchmetrics import Accuracy, MeanMetric, MetricCollection

from tailfocus import BadInput, CudaGraphStrategy


class Foreign(pl.LightningModule):
    def __init__(self, optimizer=None, noise=lambda: 0.0, dropout=0.2):
        super().__init__()
        self.network = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(dropout), network())
        self.make_optimizer = optimizer or partial(SGD, lr=0.05, momentum=0.9, dampening=0.5, fused=True)
        self.noise = noise
        self.accuracy = Accuracy("multiclass", num_classes=3)
        self.mean_loss = MeanMetric()
        self.more = MetricCollection({"top2": Accuracy("multiclass", num_classes=3, top_k=2)})

    def training_step(self, batch, batch_idx):
        images, labels = (batch["image"], batch["label"]) if isinstance(batch, dict) else batch
        logits = self.network(images + self.noise())
        loss = nn.functional.cross_entropy(logits, labels)
        self.accuracy(logits, labels)
        self.mean_loss.update(loss)
        self.log("loss", loss, on_step=True, on_epoch=True)
        self.log("accuracy", self.accuracy, on_step=False, on_epoch=True)
        self.log("mean_loss", self.mean_loss, on_step=False, on_epoch=True)
        self.log_dict(self.more(logits, labels))
        return {"loss": loss, "logits": logits.detach()}

    def on_before_optimizer_step(self, optimizer):
        self.log("gradient", self.network[0].weight.grad.norm())

    def configure_optimizers(self):
        optimizer = self.make_optimizer(self.parameters())
        return [optimizer], [{"scheduler": lr_scheduler.ExponentialLR(optimizer, 0.9), "interval": "step"}]


class Inverting(Foreign):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return 1 - batch[0], batch[1]


class Counting(Foreign):
    def __init__(self):
        super().__init__(noise=self.count)
        self.steps = 0

    def count(self):
        self.steps += 1
        return self.steps / 10


class Annealed(Foreign):
    def __init__(self, clock):
        super().__init__(noise=lambda: self.weight)
        self.clock = clock

    def on_train_batch_start(self, *_):
        self.weight = getattr(self, self.clock) / 10


class Computing(Foreign):
    def on_before_optimizer_step(self, optimizer):
        self.log("so far", self.mean_loss.compute())


class KeepsGradients(Foreign):
    def optimizer_zero_grad(self, *_):
        pass


def fit(strategy, make_module=Foreign, batches=loader, callbacks=list, **arguments):
    """The weights, and all that a callback saw after each step and each epoch."""
    seen = []
    watch = LambdaCallback(
        on_train_batch_end=lambda trainer, _, output, *__: seen.append({**output, **trainer.callback_metrics}),
        on_train_epoch_end=lambda trainer, _: seen.append(dict(trainer.callback_metrics)),
    )
    pl.seed_everything(0, verbose=False)
    module, fitted = make_module(), trainer(strategy=strategy, callbacks=[watch, *callbacks()], **arguments)
    fitted.fit(module, batches())
    return module.state_dict(), seen, fitted.global_step, fitted.optimizers[0].param_groups[0]["lr"]


def as_dicts(**more):
    return DataLoader([{"image": x / 255, "label": y, **more} for x, y in zip(*images_and_labels(), strict=True)], 8)


def at_epoch_1(change):
    return lambda: [LambdaCallback(on_train_epoch_start=lambda run, module: run.current_epoch and change(run, module))]


REPLAYED = {
    "float32": {},
    "bfloat16": {"precision": "bf16-mixed"},
    "clipped": {"gradient_clip_val": 0.1},
    "averaged": {"callbacks": lambda: [EMAWeightAveraging(decay=0.5)]},
    "changed on the device": {"make_module": Inverting},
    "computed in the step": {"make_module": Computing},
    "dicts": {"batches": as_dicts},
    "rate set by hand": {"callbacks": at_epoch_1(lambda run, _: run.optimizers[0].param_groups[0].update(lr=0.3))},
}


@pytest.mark.parametrize("arguments", REPLAYED.values(), ids=REPLAYED)
def test_replay_gives_the_same_weights_outputs_and_logs(arguments, use_stand_in):
    graph = use_stand_in()
    torch.testing.assert_close(fit(CudaGraphStrategy(), **arguments), fit("auto", **arguments), rtol=0, atol=0)
    assert graph.replays == 11


def frozen_at_first():
    module = Foreign(partial(AdamW, fused=True))
    module.network[2][0].requires_grad_(False)
    return module


BETWEEN_EPOCHS = {
    "thawed": {"make_module": frozen_at_first, "callbacks": at_epoch_1(lambda _, module: module.requires_grad_())},
    "a layer's number": {"callbacks": at_epoch_1(lambda _, module: setattr(module.network[1], "p", 0.5))},
    "its own number": {"make_module": partial(Annealed, "current_epoch")},
}


@pytest.mark.parametrize("change", BETWEEN_EPOCHS)
def test_a_module_that_changes_between_epochs_is_captured_anew(change, use_stand_in):
    graph, arguments = use_stand_in(), BETWEEN_EPOCHS[change]
    torch.testing.assert_close(fit(CudaGraphStrategy(), **arguments), fit("auto", **arguments), rtol=0, atol=0)
    assert graph.replays == 10


@pytest.mark.parametrize("optimizer", [partial(SGD, lr=0.1), Adam, partial(AdamW, amsgrad=True)], ids=str)
def test_stock_optimisers_need_no_special_arguments_and_keep_their_own(optimizer, use_stand_in):
    graph, module = use_stand_in(), partial(Foreign, optimizer)
    torch.testing.assert_close(fit(CudaGraphStrategy(), module), fit("auto", module))
    assert graph.replays == 11
    fitted = trainer(strategy=CudaGraphStrategy())
    fitted.fit(module(), loader())
    (group,) = fitted.optimizers[0].param_groups
    assert (type(group["lr"]), group["fused"], group.get("capturable", False)) == (float, None, False)


UNSAFE = {
    "on the host": {"make_module": partial(Foreign, noise=random.random)},
    "numbers on the host": {"make_module": partial(Foreign, noise=lambda: float(np.random.rand()))},
    "capturing it failed": {"make_module": partial(Foreign, noise=lambda: torch.rand(()).item())},
    "other than tensors": {"batches": partial(as_dicts, path="a.png")},
    "another shape": {"batches": partial(loader, 45)},
    "it changes the Python number Counting.steps": {"make_module": Counting},
    "Annealed.weight changes between steps": {"make_module": partial(Annealed, "global_step")},
    "optimizer_zero_grad of its own": {"make_module": KeepsGradients},
    "accumulated": {"callbacks": at_epoch_1(lambda run, _: setattr(run, "accumulate_grad_batches", 2))},
}


@pytest.mark.parametrize(("reason", "arguments"), UNSAFE.items(), ids=UNSAFE)
def test_what_a_replay_would_get_wrong_runs_uncaptured_and_says_so_once(reason, arguments, use_stand_in, capsys):
    use_stand_in()
    torch.testing.assert_close(fit(CudaGraphStrategy(), **arguments), fit("auto", **arguments), rtol=0, atol=0)
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "CUDA graph" in line]
    assert reason in line


def test_on_a_cpu_it_trains_as_lightning_does_and_says_so(capsys):
    torch.testing.assert_close(fit(CudaGraphStrategy()), fit("auto"), rtol=0, atol=0)
    assert capsys.readouterr().err.count("without a CUDA graph, because the device is cpu") == 1


def test_several_devices_are_refused():
    with pytest.raises(BadInput, match="devices=1"):
        trainer(strategy=CudaGraphStrategy(), devices=2)


@pytest.mark.gpu
@pytest.mark.parametrize("optimizer", [partial(SGD, lr=0.05, momentum=0.9), AdamW], ids=["SGD", "AdamW"])
def test_a_real_graph_gives_the_same_weights_outputs_and_logs(optimizer, capsys):
    arguments = {"make_module": partial(Foreign, optimizer), "accelerator": "gpu"}
    torch.testing.assert_close(fit(CudaGraphStrategy(), **arguments), fit("auto", **arguments), rtol=1e-3, atol=1e-4)
    assert "CUDA graph" not in capsys.readouterr().err


@pytest.mark.gpu
def test_torchs_generator_on_the_host_is_noticed(capsys):
    fit(CudaGraphStrategy(), partial(Foreign, noise=lambda: torch.rand(()).item()), accelerator="gpu")
    assert "random numbers on the host" in capsys.readouterr().err
