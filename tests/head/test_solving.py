"""The fitted head, against scikit-learn and against its own definition."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from product import config, options
from sklearn.linear_model import LogisticRegression

from tailfocus.config.loss import make_criterion
from tailfocus.data.sets import ImageSet
from tailfocus.head.choosing import DECAYS, fit_head
from tailfocus.head.linear import Linear, Scaling
from tailfocus.head.solving import Problem
from tailfocus.head.trials import ROUGHLY, Examples, Fitter, Task
from tailfocus.losses import FocalLoss

COUNTS = [200, 60, 20]


def clusters(width=12, apart=1.0, seed=0):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(3).repeat_interleave(torch.tensor(COUNTS))
    centres = apart * torch.randn(3, width, generator=generator)
    return centres[labels] + torch.randn(len(labels), width, generator=generator), labels


def fitted(features, labels, groups=None, pooled_width=None, start=None, decay=None):
    pixels = np.random.default_rng(0).integers(256, size=(len(labels), 2, 2), dtype=np.uint8)
    start = start or Linear(torch.zeros(3, features.shape[1]), torch.zeros(3))
    task = Task(F.cross_entropy, start, labels.bincount().log())
    images = ImageSet.of(pixels, labels.numpy(), groups=groups)
    return fit_head(features, images, task, pooled_width or features.shape[1], decay)


@pytest.mark.parametrize("decay", [0.01, 1.0])
@pytest.mark.parametrize("weights", [None, [1.0, 3.0, 10.0]])
def test_with_cross_entropy_it_is_logistic_regression(decay, weights):
    features, labels = clusters(apart=0.4)
    scaled = Scaling.of(features).apply(features)
    weight = torch.tensor(weights or [1.0] * 3)
    head = Problem(scaled, labels, torch.nn.CrossEntropyLoss(weight), torch.zeros(len(labels), 3)).solve(decay)

    strength = 1 / (decay * math.log(3) * weight[labels].mean().item())
    theirs = LogisticRegression(C=strength, class_weight=dict(enumerate(weight.tolist())), tol=1e-8, max_iter=1000)
    expected = theirs.fit(scaled.double(), labels).predict_proba(scaled.double())
    np.testing.assert_allclose(head.logits(scaled).softmax(1), expected, atol=3e-3)


@pytest.mark.parametrize("name", options("loss"))
def test_no_loss_can_be_lowered_further(name):
    features, labels = clusters(apart=0.5)
    scaled = Scaling.of(features).apply(features)
    loss = make_criterion(config(f"loss={name}"), COUNTS)
    found = Problem(scaled, labels, loss, torch.zeros(len(labels), 3)).solve(0.1)

    def objective(weight, bias):
        relative = loss(F.linear(scaled, weight, bias), labels) / loss(torch.zeros(len(labels), 3), labels)
        return relative + 0.1 / (2 * len(labels)) * weight.square().sum()

    nudged = [each.clone().requires_grad_() for each in found]
    adam = torch.optim.Adam(nudged, lr=0.01)
    for _ in range(60):
        adam.zero_grad()
        objective(*nudged).backward()
        adam.step()
    assert objective(*nudged) > objective(*found) - 2e-5


@settings(max_examples=8)
@given(st.floats(0.01, 100), st.floats(-5, 5), st.floats(0.01, 1000))
def test_the_units_of_the_features_and_of_the_loss_change_nothing(factor, shift, loss_factor):
    features, labels = clusters(apart=0.4)

    def probabilities(features, loss):
        scaling = Scaling.of(features)
        head = Problem(scaling.apply(features), labels, loss, torch.zeros(len(labels), 3)).solve(0.1)
        return scaling.folded_into(head).logits(features).softmax(1)

    changed = probabilities(factor * (features + shift), lambda *both: loss_factor * F.cross_entropy(*both))
    torch.testing.assert_close(changed, probabilities(features, F.cross_entropy), atol=5e-3, rtol=0)


def test_the_patches_are_used_where_they_tell_the_classes_apart_and_not_where_they_are_noise():
    signal, labels = clusters(apart=0.5)
    noise = torch.randn(len(labels), 100)
    assert fitted(torch.cat([noise, signal], 1), labels, pooled_width=100).with_patches
    without = fitted(torch.cat([signal, noise], 1), labels, pooled_width=12)
    assert not without.with_patches
    assert not without.linear.weight[:, 12:].any()


def test_copies_are_not_taken_for_a_reason_to_decay_less():
    features, labels = clusters(width=150, apart=0.12)
    copied = features.repeat(3, 1), labels.repeat(3)
    groups = np.tile(np.arange(len(labels)), 3)
    assert fitted(*copied, groups).decay >= 16 * fitted(*copied).decay


def test_a_strong_decay_keeps_the_head_that_it_starts_from():
    features, labels = clusters()
    start = Linear(torch.randn(3, 12), torch.zeros(3))
    torch.testing.assert_close(
        fitted(features, labels, start=start, decay=1e6).linear.weight, start.weight, atol=1e-3, rtol=0
    )


def test_too_few_images_to_choose_on_get_the_middle_decay():
    features = torch.eye(3)
    head = fitted(features, torch.arange(3))
    assert head.decay == DECAYS[len(DECAYS) // 2]
    assert head.linear.logits(features).argmax(1).tolist() == [0, 1, 2]


def many_classes(classes=150, width=48):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(classes).repeat(8)
    centres = torch.randn(classes, width, generator=generator)
    features = centres[labels] + torch.randn(len(labels), width, generator=generator)
    loss = FocalLoss()
    offsets = torch.full((1, classes), loss.initial_bias(classes))
    return Problem(Scaling.of(features).apply(features), labels, loss, offsets)


def test_a_rough_fit_is_close_even_where_the_objective_is_a_sliver_of_the_blank_loss():
    problem = many_classes()
    blank_loss = problem.loss(problem.offsets.repeat(len(problem.labels), 1), problem.labels)

    def objective(head, decay):
        relative = problem.loss(problem.offsets + head.logits(problem.features), problem.labels) / blank_loss
        return (relative + decay / (2 * len(problem.labels)) * head.weight.square().sum()).item()

    rough = None
    for decay in DECAYS[4::-1]:  # as the search walks
        rough = problem.solve(decay, rough, ROUGHLY)
        assert objective(rough, decay) == pytest.approx(objective(problem.solve(decay), decay), rel=0.02)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_where_a_fit_starts_changes_nothing(seed):
    features, labels = clusters(apart=0.4)
    examples = Examples(5 + 3 * features, labels, torch.zeros(1, 3))
    torch.manual_seed(seed)
    starts = None, Linear(0.1 * torch.randn(3, 12), torch.randn(3))
    cold, warm = (Fitter(examples, F.cross_entropy, start).fit(0.1).logits(examples.features) for start in starts)
    torch.testing.assert_close(warm.softmax(1), cold.softmax(1), atol=5e-3, rtol=0)
