"""What every option in conf/loss must do."""

import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from product import config, options, succeed

from tailfocus.config import instantiate
from tailfocus.errors import BadInput
from tailfocus.losses import FocalLoss, FocalLossAlt, SoftmaxFocalLoss

NODES = {name: config(f"loss={name}")["loss"] for name in options("loss")}
every_loss = pytest.mark.parametrize("name", NODES)
WEIGHT = [1.0, 2.0, 5.0, 0.5]


def build(name, classes=4, **changes):
    return instantiate.build("loss", NODES[name] | changes, counts=[1 + 1000 // (c + 1) ** 2 for c in range(classes)])


@every_loss
@pytest.mark.parametrize("reduction", ["mean", "batchmean", "sum", "none"])
def test_one_hot_rows_equal_indices(name, reduction):
    logits, labels = torch.randn(3, 4, 2), torch.randint(4, (3, 2))
    loss = build(name, weight=WEIGHT, reduction=reduction)
    torch.testing.assert_close(loss(logits, F.one_hot(labels, 4).movedim(-1, 1).float()), loss(logits, labels))


@every_loss
def test_a_soft_target_is_the_weighted_sum_over_labels(name):
    logits, rows = torch.randn(5, 4), torch.rand(5, 4).softmax(1)
    each = torch.stack([build(name, reduction="none")(logits, torch.full((5,), c)) for c in range(4)], 1)
    shares = rows * torch.tensor(WEIGHT)
    torch.testing.assert_close(build(name, weight=WEIGHT)(logits, rows), (shares * each).sum() / shares.sum())


@every_loss
@pytest.mark.parametrize("spread", [1, 30])
def test_of_every_label_is_the_loss_under_each_label(name, spread):
    loss, logits = build(name, reduction="none"), spread * torch.randn(5, 4, dtype=torch.float64)
    each = torch.stack([loss(logits, torch.full((5,), c)) for c in range(4)], 1)
    torch.testing.assert_close(loss.of_every_label(loss.adjust(logits)), each)


@every_loss
@pytest.mark.parametrize("reduction", ["batchmean", "sum", "none"])
def test_smoothing_gives_the_loss_of_smoothed_targets(name, reduction):
    logits, labels = torch.randn(5, 4), torch.randint(4, (5,))
    one_hot = F.one_hot(labels, 4).float()
    expected = build(name, weight=WEIGHT, reduction=reduction)(logits, 0.9 * one_hot + 0.025)
    loss = build(name, weight=WEIGHT, reduction=reduction, label_smoothing=0.1)
    torch.testing.assert_close(loss(logits, labels), expected)
    torch.testing.assert_close(loss(logits, one_hot), expected)


@every_loss
def test_set_balance_works_in_place_and_saves_nothing(name):
    loss, counts = build(name), torch.tensor([50.0, 9, 30, 2])
    first = torch.ones(4)
    loss.set_balance(torch.ones(4), first)
    addresses = [buffer.data_ptr() for buffer in loss.buffers()]
    loss.set_balance(counts, torch.tensor(WEIGHT))
    assert [buffer.data_ptr() for buffer in loss.buffers()] == addresses
    assert loss.weight.tolist() == WEIGHT
    assert first.tolist() == [1, 1, 1, 1]
    assert not loss.state_dict()


@every_loss
@pytest.mark.parametrize("target", [torch.tensor([0, 3, -100]), torch.eye(4)[:3].softmax(1)], ids=["hard", "soft"])
def test_gradcheck(name, target):
    logits = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: build(name, weight=WEIGHT)(x, target), logits)


@every_loss
@given(
    values=st.lists(
        st.floats(-60_000, 60_000) | st.sampled_from([-6e4, -100, 0, 20, 100, 6e4]), min_size=8, max_size=8
    ),
    gamma=st.sampled_from([0.0, 0.01, 0.5, 1.0, 2.0, 50.0]),
    dtype=st.sampled_from([torch.float64, torch.float32, torch.bfloat16, torch.float16]),
    target=st.sampled_from([torch.tensor([0, 3]), torch.tensor([[0.5, 0.5, 0, 0], [0, 0, 0, 1]])]),
)
def test_finite_for_any_logits(name, values, gamma, dtype, target):
    changes = {"gamma": gamma or 0.01 * (name == "focal_alt")} if "gamma" in NODES[name] else {}
    logits = torch.tensor(values).view(2, 4).to(dtype).requires_grad_()
    loss = build(name, **changes)(logits, target)
    loss.backward()
    assert loss.dtype == torch.promote_types(dtype, torch.float32)
    assert loss.isfinite()
    assert loss >= 0
    assert logits.grad.isfinite().all()


@every_loss
@pytest.mark.parametrize("labels", [[0, -1], [0, 4], [True, False], [[0], [1]], [0.0, 1.0], [0]], ids=str)
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_bad_labels_are_errors(name, labels, smoothing):
    with pytest.raises((ValueError, RuntimeError, IndexError), match=r"class indices|out of bounds"):
        build(name, label_smoothing=smoothing)(torch.randn(2, 4), torch.tensor(labels))


@every_loss
@pytest.mark.parametrize("rows", [0, 2])
def test_nothing_to_count_gives_zero(name, rows):
    logits = torch.randn(rows, 4, requires_grad=True)
    loss = build(name)(logits, torch.full((rows,), -100))
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


@every_loss
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_follows_its_input_and_never_reads_a_value(name, soft, smoothing):
    logits = torch.empty(8, 200_000, device="meta", requires_grad=True)  # which has no values to read
    target = torch.empty_like(logits) if soft else torch.empty(8, dtype=torch.long, device="meta")
    build(name, 200_000, weight=torch.ones(200_000), label_smoothing=smoothing)(logits, target).backward()
    assert logits.grad.is_meta


@every_loss
def test_21841_classes_need_no_square_matrix(name):
    logits = torch.randn(2, 21_841)
    with torch.profiler.profile(profile_memory=True) as profile:
        for target in (torch.tensor([0, 5]), logits.softmax(1)):
            build(name, 21_841)(logits, target)
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 10**7


@every_loss
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiles_whole(name, backend):
    torch.compiler.reset()
    loss, logits = build(name, weight=WEIGHT), torch.randn(6, 4, requires_grad=True)
    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    for target in (torch.rand(6, 4).softmax(1), torch.tensor([0, 1, 2, 3, -100, 1])):
        values = [function(logits, target) for function in (loss, compiled)]
        torch.testing.assert_close(*values)
        torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in values))
    with pytest.raises(RuntimeError):
        compiled(logits, torch.tensor([0, 1, 2, 3, -1, 1]))


@every_loss
def test_one_logit_compiles_whole_with_smoothing(name):
    torch.compiler.reset()
    loss = build(name, 2, weight=[1, 3], label_smoothing=0.1)
    logits, labels = torch.randn(4, requires_grad=True), torch.tensor([0, 1, -100, 1])
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    values = [function(logits, labels) for function in (loss, compiled)]
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in values))


@pytest.mark.parametrize(
    ("make_loss", "message"),
    [
        (lambda: FocalLoss(gamma=-1), "gamma.*-1"),
        (lambda: FocalLoss(gamma=float("nan")), "gamma"),
        (lambda: FocalLoss(alpha=10), "alpha.*10"),
        (lambda: FocalLoss(alpha=[0.2, 0.8]), "use weight="),
        (lambda: FocalLossAlt(alpha=torch.ones(3)), "use weight="),
        (lambda: FocalLoss(label_smoothing=1.5), "label_smoothing.*1.5"),
        (lambda: FocalLossAlt(gamma=0), "above 0"),
        (lambda: SoftmaxFocalLoss(reduction="avg"), "avg"),
        (lambda: FocalLoss(weight=[1, -1]), "weight"),
        (lambda: FocalLoss(tau=1), "counts"),
        (lambda: FocalLoss(weight=[1, 2])(torch.zeros(1, 3), torch.tensor([0])), "2 entries"),
    ],
)
def test_bad_arguments_are_named(make_loss, message):
    with pytest.raises(BadInput, match=message):
        make_loss()


def test_the_sigmoid_forms_refuse_targets_that_want_a_gradient():
    with pytest.raises(ValueError, match="detach"):
        FocalLoss()(torch.zeros(1, 3), torch.zeros(1, 3, requires_grad=True))


def test_multi_hot_rows_refuse_class_weights():
    with pytest.raises(RuntimeError, match="sum to 1"):
        FocalLoss(weight=[1, 2, 3])(X := torch.zeros(1, 3), X + 1)


def test_the_library_needs_torch_alone():
    script = "import sys, tailfocus.losses; print({'hydra', 'pytorch_lightning', 'torchvision'} & set(sys.modules))"
    assert succeed(sys.executable, "-c", script).out == "set()\n"
