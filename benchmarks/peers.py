"""Stock and tuned Lightning, as a competent user would write them: python -m benchmarks.peers --help"""

import argparse
import os

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms
from torchvision.ops import sigmoid_focal_loss

from benchmarks.clock import Clock
from tailfocus.data.split import Splitter
from tailfocus.devices import device_type, has_bfloat16
from tailfocus.models.convnet import ConvNet
from tailfocus.models.resnet import ResNet


class Peer(pl.LightningModule):
    def __init__(self, network, tuned):
        super().__init__()
        self.network, self.tuned = network, tuned

    def training_step(self, batch):
        images, labels = batch
        logits = self.network(images.to(memory_format=torch.channels_last) if self.tuned else images).float()
        targets = torch.nn.functional.one_hot(labels, logits.shape[1]).float()
        loss = sigmoid_focal_loss(logits, targets, reduction="sum") / len(labels)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9, weight_decay=2e-4, fused=self.tuned or None)


def images(root, size):
    """CIFAR-10-LT's class sizes, or a folder."""
    steps = [transforms.RandomCrop(size, size // 8), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    steps.append(transforms.Normalize(0.5, 0.25))
    if size != 32:
        return datasets.ImageFolder(root, transforms.Compose([transforms.Resize((size, size)), *steps]))
    whole = datasets.CIFAR10(root, transform=transforms.Compose(steps))
    labels, counts = torch.tensor(whole.targets), Splitter(100).limits([5000] * 10)
    return Subset(whole, torch.cat([(labels == c).nonzero()[:n, 0] for c, n in enumerate(counts)]).tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["stock", "tuned"])
    parser.add_argument("model", choices=["resnet32", "convnet"])
    parser.add_argument("root")
    for name, default in (("epochs", 4), ("size", 32), ("batch", 128)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    tuned, device = options.kind == "tuned", device_type()

    backbone = ResNet(3) if options.model == "resnet32" else ConvNet(3, [options.size] * 2)
    network = torch.nn.Sequential(backbone, torch.nn.Linear(backbone.num_features, 10))
    if tuned:
        network = network.to(memory_format=torch.channels_last)
        network = torch.compile(network, mode="reduce-overhead") if device == "cuda" else network
    cores = os.cpu_count()
    workers = {"num_workers": max(1, cores - 2) if tuned else min(4, cores), "persistent_workers": tuned}
    data = images(options.root, options.size)
    loader = DataLoader(data, options.batch, shuffle=True, drop_last=tuned, pin_memory=device == "cuda", **workers)
    precision = "bf16-mixed" if tuned and has_bfloat16(device) else "32-true"
    trainer = pl.Trainer(max_epochs=options.epochs, devices=1, precision=precision, benchmark=tuned, callbacks=Clock())
    trainer.fit(Peer(network, tuned), loader)
