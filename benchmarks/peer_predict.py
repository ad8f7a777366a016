"""A plain prediction loop over a folder, with the default network at its default size."""

import csv
import os
import sys

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from tailfocus.devices import device_type
from tailfocus.models.convnet import ConvNet

if __name__ == "__main__":
    device = device_type()
    network = torch.nn.Sequential(ConvNet(3, (64, 64)), torch.nn.Linear(128, 10)).to(device).eval()
    steps = [transforms.Resize((64, 64)), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
    data = datasets.ImageFolder(sys.argv[1], transforms.Compose(steps))
    paths = (path for path, _ in data.samples)
    with open("peer.csv", "w") as file, torch.inference_mode():
        for images, _ in DataLoader(data, 128, num_workers=min(4, os.cpu_count())):
            confidence, label = network(images.to(device)).softmax(1).max(1)
            csv.writer(file).writerows(zip(label.tolist(), confidence.tolist(), paths, strict=False))
