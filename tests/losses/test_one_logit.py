"""Binary problems with a single logit, against torchvision and torch's binary cross-entropy."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import sigmoid_focal_loss

from tailfocus.losses import CrossEntropyLoss, FocalLoss, FocalLossAlt, SoftmaxFocalLoss

LABELS = torch.tensor([0, 0, 0, 0, 0, 0, 1, 1])
binary_cross_entropies = pytest.mark.parametrize(
    "loss",
    [CrossEntropyLoss, partial(SoftmaxFocalLoss, 0), partial(FocalLoss, None, 0), partial(FocalLossAlt, None, 1, 0)],
    ids=["ce", "focal_softmax", "focal", "focal_alt"],
)


@pytest.mark.parametrize("labels", [LABELS, 0 * LABELS], ids=["mixed", "all negative"])
@pytest.mark.parametrize("dtype", [torch.long, torch.uint8, torch.bool, torch.float32])
@pytest.mark.parametrize("label_shape", [(8,), (8, 1)], ids=str)
@pytest.mark.parametrize("logit_shape", [(8,), (8, 1)], ids=str)
def test_focal_equals_torchvision(logit_shape, label_shape, dtype, labels):
    logits = torch.randn(8, requires_grad=True)
    ours = FocalLoss()(logits.view(logit_shape), labels.to(dtype).view(label_shape))
    theirs = sigmoid_focal_loss(logits, labels.float(), reduction="mean")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


def test_a_dense_map_with_one_channel():
    logits, mask = torch.randn(2, 1, 3, 4), torch.rand(2, 3, 4) < 0.3
    expected = sigmoid_focal_loss(logits[:, 0], mask.float())
    torch.testing.assert_close(FocalLoss(reduction="none")(logits, mask), expected)
    torch.testing.assert_close(FocalLoss(reduction="none")(logits, mask[:, None]), expected)


@binary_cross_entropies
def test_two_weights_are_those_of_negatives_and_positives(loss):
    logits, targets = torch.randn(8), torch.rand(8)
    total = F.binary_cross_entropy_with_logits(logits, targets, pos_weight=torch.tensor(3.0), reduction="sum")
    torch.testing.assert_close(loss(weight=[1, 3])(logits, targets), total / (1 + 2 * targets).sum())


@binary_cross_entropies
def test_tau_takes_two_counts(loss):
    logits = torch.randn(8)
    expected = F.binary_cross_entropy_with_logits(logits + 0.5 * math.log(10 / 90), LABELS.float())
    torch.testing.assert_close(loss(tau=0.5, counts=[90, 10])(logits, LABELS), expected)


@binary_cross_entropies
def test_smoothing_is_over_two_classes(loss):
    logits = torch.randn(8)
    expected = F.binary_cross_entropy_with_logits(logits, 0.8 * LABELS + 0.1)
    torch.testing.assert_close(loss(label_smoothing=0.2)(logits, LABELS), expected)


@pytest.mark.parametrize("reduction", ["mean", "batchmean", "sum"])
def test_ignored_samples_count_for_nothing(any_loss, reduction):
    loss, logits = any_loss(2, weight=[1, 3], ignore_index=255, reduction=reduction), torch.randn(3)
    torch.testing.assert_close(loss(logits, torch.tensor([0, 1, 255])), loss(logits[:2], torch.tensor([0, 1])))
    assert loss(logits, torch.full((3,), 255)) == 0


@pytest.mark.parametrize("label", [-1, 2, 1.5, math.nan])
def test_a_label_outside_0_to_1_is_an_error(label):
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        FocalLoss()(torch.zeros(2), torch.tensor([0, label]))


@pytest.mark.parametrize("shape", [(), (3,), (1, 4), (4, 2)], ids=str)
def test_targets_are_never_broadcast(shape):
    with pytest.raises(ValueError, match="one logit"):
        FocalLoss()(torch.zeros(4), torch.zeros(shape))


def test_one_logit_starts_at_even_odds():
    assert FocalLoss().initial_bias(1) == 0
