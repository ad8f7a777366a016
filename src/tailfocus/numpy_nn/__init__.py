"""Layers with hand-written backward passes. This package needs only NumPy."""

from tailfocus.numpy_nn.layers import Layer, Linear, ReLU
from tailfocus.numpy_nn.losses import Loss, SoftmaxCrossEntropyLoss

__all__ = ["Layer", "Linear", "Loss", "ReLU", "SoftmaxCrossEntropyLoss"]
