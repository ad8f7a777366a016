"""Second derivatives, forward mode and torch.func, against finite differences and plain loops."""

import pytest
import torch
from torch import func

from tailfocus.losses import FocalLoss, SoftmaxFocalLoss

SOFT = torch.eye(4, dtype=torch.float64)[:3].softmax(1)
# The logits' shape, the target, and the loss's arguments.
KINDS = {
    "hard": ((3, 4), torch.tensor([0, 3, -100]), {"weight": [1, 2, 5, 0.5]}),
    "smoothed": ((3, 4), torch.tensor([0, 3, -100]), {"label_smoothing": 0.1}),
    "soft": ((3, 4), SOFT, {"weight": [1, 2, 5, 0.5]}),
    "one logit": ((3,), torch.tensor([0, 1, -100]), {"classes": 2, "weight": [1, 3]}),
}


@pytest.fixture(params=KINDS)
def problem(request, any_loss):
    shape, target, arguments = KINDS[request.param]
    logits = torch.randn(shape, dtype=torch.float64)
    logits[0] = 0  # ties, and the kink of any formula built on abs or max
    return any_loss(**arguments), logits.requires_grad_(), target


def test_second_derivatives_and_forward_mode_match_finite_differences(problem):
    loss, logits, target = problem
    assert torch.autograd.gradcheck(lambda x: loss(x, target), logits, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: loss(x, target), logits, check_fwd_over_rev=True)


def test_torch_func_equals_autograd(problem):
    loss, logits, target = problem
    (gradient,) = torch.autograd.grad(loss(logits, target), logits)
    torch.testing.assert_close(func.grad(loss)(logits, target), gradient)
    torch.testing.assert_close(func.jacrev(loss)(logits, target), gradient)

    direction = torch.randn_like(logits)
    _, along = func.jvp(lambda x: loss(x, target), (logits,), (direction,))
    torch.testing.assert_close(along, (gradient * direction).sum())

    hessian = torch.autograd.functional.hessian(lambda x: loss(x, target), logits)
    torch.testing.assert_close(func.hessian(loss)(logits, target), hessian)


def test_vmap_gives_each_samples_gradient(problem):
    loss, logits, target = problem
    values = torch.stack([loss(logits[i : i + 1], target[i : i + 1]) for i in range(3)])
    (gradients,) = torch.autograd.grad(values.sum(), logits)
    mapped_gradients, mapped_values = func.vmap(func.grad_and_value(loss))(logits[:, None], target[:, None])
    torch.testing.assert_close(mapped_values, values)
    torch.testing.assert_close(mapped_gradients[:, 0], gradients)


def test_vmap_over_the_logits_or_the_targets_alone(problem):
    loss, logits, target = problem
    ensemble, targets = torch.stack([logits, 2 * logits]), torch.stack([target, target.flip(0)])
    expected = torch.stack([loss(member, target) for member in ensemble])
    torch.testing.assert_close(func.vmap(loss, (0, None))(ensemble, target), expected)
    expected = torch.stack([loss(logits, each) for each in targets])
    torch.testing.assert_close(func.vmap(loss, (None, 0))(logits, targets), expected)


@pytest.mark.parametrize("gamma", [0, 0.01, 0.5])
@pytest.mark.parametrize("loss", [FocalLoss, SoftmaxFocalLoss])
@pytest.mark.parametrize("target", [torch.tensor([0, 0, 1]), torch.eye(3)], ids=["hard", "soft"])
def test_a_small_gamma_has_finite_second_derivatives(loss, gamma, target):
    logits = torch.tensor([[20.0, 0, 0], [200, -200, 0], [6e4, -6e4, 0]])
    assert torch.autograd.functional.hessian(lambda x: loss(gamma=gamma)(x, target), logits).isfinite().all()


def test_a_detached_focus_stays_detached_under_torch_func():
    loss, logits, labels = FocalLoss(detach_weight=True), torch.randn(5, 4, requires_grad=True), torch.randint(4, (5,))
    torch.testing.assert_close(func.grad(loss)(logits, labels), torch.autograd.grad(loss(logits, labels), logits)[0])
