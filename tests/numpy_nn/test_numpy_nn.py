import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from product import ROOT
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from tailfocus.numpy_nn import Linear, ReLU, SoftmaxCrossEntropyLoss
from tailfocus.numpy_nn.balanced_head import fit_balanced_head

get_loss = SoftmaxCrossEntropyLoss().get_loss


def forward(layers, x):
    for layer in layers:
        x = layer.forward(x)
    return x


def backward(layers, grad):
    pairs = []
    for layer in reversed(layers):
        grad, more = layer.backward(grad)
        pairs = more + pairs
    return grad, pairs


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([np.float32, np.float64]))
def test_a_network_agrees_with_autograd_and_keeps_its_dtype(seed, count, dtype):
    rng = np.random.default_rng(seed)
    layers = [Linear(3, 5, rng), ReLU(), Linear(5, 4, rng)]
    x, labels = rng.normal(size=(count, 3)).astype(dtype), rng.integers(4, size=count)
    x[0] = 0  # puts ReLU at exactly 0
    loss, grad = get_loss(forward(layers, x), labels)
    dx, pairs = backward(layers, grad)

    leaves = tx, w1, b1, w2, b2 = [
        torch.tensor(a.astype(dtype), requires_grad=True) for a in (x, *(p for p, _ in pairs))
    ]
    expected = F.cross_entropy((tx @ w1 + b1).relu() @ w2 + b2, torch.tensor(labels))
    assert loss == pytest.approx(expected.item(), rel=1e-4, abs=1e-6)
    torch.testing.assert_close(
        [torch.tensor(g) for g in (dx, *(g for _, g in pairs))], torch.autograd.grad(expected, leaves)
    )


def test_cross_entropy_matches_80_digit_arithmetic():
    for case in json.loads((ROOT / "tests/losses/loss_vectors.json").read_text()):
        if case["kind"] == "softmax_ce":
            loss, grad = get_loss(np.array(case["logits"], np.float32), np.array(case["labels"]))
            np.testing.assert_allclose(loss, case["loss"], rtol=2e-5, atol=1e-30)
            np.testing.assert_allclose(grad, case["grad"], rtol=2e-5, atol=1e-30)


def test_a_gap_of_800_costs_800():
    assert get_loss(np.array([[800.0, 0]]), np.array([1]))[0] == 800


@pytest.mark.parametrize("labels", [[0, -1], [0, 3], [True, False], [[0], [1]], [0.0, 1.0]], ids=str)
def test_bad_labels_are_refused(labels):
    with pytest.raises(ValueError, match="labels"):
        get_loss(np.zeros((2, 3)), np.array(labels))


@pytest.mark.parametrize("layer", [Linear(2, 2), ReLU()])
def test_backward_never_uses_an_older_batch(layer):
    x = np.ones((1, 2))
    layer.forward(x)
    layer.forward(x, train=False)
    with pytest.raises(RuntimeError, match="train=True"):
        layer.backward(x)


def test_linear_starts_he_initialised():
    layer = Linear(200, 300, np.random.default_rng(0))
    assert (layer.W.shape, layer.b.shape, layer.b.any()) == ((200, 300), (1, 300), False)
    assert layer.W.std() == pytest.approx(0.1, rel=0.02)


def test_two_layers_learn_digits():
    x, y = load_digits(return_X_y=True)
    x, rng = (x / 16).astype(np.float32), np.random.default_rng(0)
    layers = [Linear(64, 32, rng), ReLU(), Linear(32, 10, rng)]
    for _ in range(600):
        batch = rng.integers(1400, size=64)
        for parameter, gradient in backward(layers, get_loss(forward(layers, x[batch]), y[batch])[1])[1]:
            parameter -= 0.3 * gradient
    assert (forward(layers, x[1400:]).argmax(1) == y[1400:]).mean() > 0.88


def test_the_balanced_head_agrees_with_balanced_logistic_regression():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [1000, 100, 30])
    features = (7 + 5 * (np.eye(3)[labels] + 0.6 * rng.normal(size=(1130, 3)))).astype(np.float32)
    head = fit_balanced_head(features, labels, seed=0, steps=500, lr=0.2, weight_decay=3e-4, batch_size=256)
    expected = LogisticRegression(class_weight="balanced", C=100).fit(features, labels).predict(features)
    assert (head.forward(features).argmax(1) == expected).mean() > 0.98
