"""Classes ruled out with a logit of -inf."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from tailfocus.losses import CrossEntropyLoss, FocalLoss, SoftmaxFocalLoss

CASES = {
    "all but the label": ([[-inf, -inf, 3, -inf]], [2]),
    "class 0 of an ignored row": ([[1, 0.5, -inf, -1], [-inf, 0, 1, 2]], [0, -100]),
    "soft targets": ([[1, 0.5, -inf, -1], [-inf, -inf, 3, -inf]], [[0.7, 0.3, 0, 0], [0, 0, 1, 0]]),
}
every_case = pytest.mark.parametrize("case", CASES)


def tensors(case, copies=1):
    logits, target = CASES[case]
    return torch.tensor(logits * copies, requires_grad=True), torch.tensor(target * copies)


@pytest.mark.parametrize("case", ["all but the label", "class 0 of an ignored row"])
@pytest.mark.parametrize("loss", [CrossEntropyLoss(), SoftmaxFocalLoss(0)], ids=["ce", "focal_softmax"])
def test_cross_entropy_equals_torch(loss, case):
    logits, labels = tensors(case)
    ours, theirs = loss(logits, labels), F.cross_entropy(logits, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


@every_case
@pytest.mark.parametrize("copies", [1, 2048], ids=["few logits", "many logits"])
@pytest.mark.parametrize("plain", [False, True], ids=["fast gradient", "plain gradient"])
def test_a_mask_is_the_limit_of_a_low_logit(any_loss, case, copies, plain):
    loss = any_loss(weight=[1, 2, 5, 0.5])
    masked, target = tensors(case, copies)
    low = masked.detach().clamp(min=-1000).requires_grad_()
    ours, expected = loss(masked, target), loss(low, target)
    torch.testing.assert_close(ours, expected)
    (gradient,) = torch.autograd.grad(ours, masked, create_graph=plain)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, low)[0])
    assert not gradient[masked.isinf()].any()


@every_case
def test_second_derivatives_are_finite(any_loss, case):
    logits, target = tensors(case)
    assert torch.autograd.functional.hessian(lambda x: any_loss()(x, target), logits).isfinite().all()


def test_a_masked_negative_costs_nothing_with_one_logit(any_loss):
    logits = torch.tensor([-inf, 1.0], requires_grad=True)
    losses = any_loss(2, reduction="none")(logits, torch.tensor([0, 1]))
    losses.sum().backward()
    assert losses[0] == 0
    assert logits.grad.isfinite().all()


def test_a_masked_label_is_not_hidden(any_loss):
    assert any_loss()(torch.tensor([[-inf, 0, 0, 0]]), torch.tensor([0])) > 1e15


@pytest.mark.parametrize("value", [nan, inf])
@pytest.mark.parametrize("target", [torch.tensor([1]), torch.eye(4)[1:2]], ids=["hard", "soft"])
def test_divergence_is_not_hidden(any_loss, target, value):
    assert not any_loss()(torch.tensor([[value, 0, 0, 0]]), target).isfinite()


def test_a_masked_class_drops_out_of_the_sigmoid_sum():
    logits, labels = torch.randn(5, 3), torch.randint(3, (5,))
    torch.testing.assert_close(FocalLoss()(F.pad(logits, (0, 2), value=-inf), labels), FocalLoss()(logits, labels))
