"""Layers, each with its forward and its backward pass."""

from abc import ABC, abstractmethod

import numpy as np

Pairs = list[tuple[np.ndarray, np.ndarray]]  # each parameter with its gradient


class Layer(ABC):
    """A training `forward` keeps its input for one `backward`."""

    _input: np.ndarray | None = None

    def forward(self, x: np.ndarray, train: bool = True) -> np.ndarray:
        """The output for a batch `x` [N, ...]. Without `train` no `backward` may follow."""
        self._input = None
        x = np.asarray(x)
        if x.dtype.kind != "f":
            x = x.astype(np.float64)
        y = self.output(x)
        if train:
            self._input = x
            self._output_shape = y.shape
        return y

    def backward(self, dy: np.ndarray) -> tuple[np.ndarray, Pairs]:
        """The gradient of the input, and [(parameter, its gradient), ...]."""
        if self._input is None:
            raise RuntimeError("backward needs a forward with train=True just before it")
        if np.shape(dy) != self._output_shape:
            raise ValueError(f"the gradient has shape {np.shape(dy)}, but the output had {self._output_shape}")
        x = self._input
        self._input = None
        return self.gradients(x, np.asarray(dy, x.dtype))

    @abstractmethod
    def output(self, x: np.ndarray) -> np.ndarray:
        """The layer's function."""

    @abstractmethod
    def gradients(self, x: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, Pairs]:
        """As `backward`, for the input `x` and the output's gradient `dy`."""


class Linear(Layer):
    """x @ W + b. W is [in, out], He-initialised; b is [1, out], zero. The result has the dtype of x.

    Without `rng` the weights follow `np.random.seed`.
    """

    def __init__(self, input_dim: int, output_dim: int, rng: np.random.Generator | None = None) -> None:
        if min(input_dim, output_dim) < 1:
            raise ValueError(f"dimensions must be at least 1, not {input_dim} and {output_dim}")
        generator = rng or np.random
        deviation = np.sqrt(2 / input_dim)
        self.W = generator.normal(0, deviation, (input_dim, output_dim)).astype(np.float32)
        self.b = np.zeros((1, output_dim), np.float32)

    def output(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1:] != self.W.shape[:1]:
            raise ValueError(f"the input must be [N, {len(self.W)}], not {list(x.shape)}")
        return (x @ self.W + self.b).astype(x.dtype, copy=False)

    def gradients(self, x: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, Pairs]:
        dx = (dy @ self.W.T).astype(x.dtype, copy=False)
        return dx, [(self.W, x.T @ dy), (self.b, dy.sum(0, keepdims=True))]


class ReLU(Layer):
    """max(x, 0). Its slope at 0 is 0, as in torch."""

    def output(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

    def gradients(self, x: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, Pairs]:
        return np.where(x > 0, dy, 0), []
