import numpy as np
import pytest
import torch
from product import config, options
from torch import nn

from tailfocus.config.instantiate import build
from tailfocus.optim import Cosine, Linear, Muon, Steps, muon
from tailfocus.optim.groups import head_parameters


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 16, 3), nn.Flatten(), nn.Linear(16, 4)
    return nn.Sequential(*layers)


def pushed(singular_values):
    """Three of Jordan's steps, on the singular values alone."""
    values = singular_values / np.linalg.norm(singular_values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return values


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.04)])
@pytest.mark.parametrize("shape", [(16, 72), (40, 8), (12, 12)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: bfloat16)
    matrix = torch.randn(shape)
    left, values, right = np.linalg.svd(matrix.double().numpy(), full_matrices=False)
    np.testing.assert_allclose(muon.orthogonalised(matrix).float(), left * pushed(values) @ right, atol=tolerance)


def test_muon_takes_an_orthogonal_step_on_the_inner_matrices_and_sgds_on_the_rest(monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: False)
    ours, theirs = network(), network()
    optimizer = Muon(ours, lr=0.1, momentum=0.9, weight_decay=0, matrix_lr_ratio=0.5, matrix_decay=0.2)
    outer = [each for each in theirs.parameters() if each is not theirs[2].weight]
    sgd = torch.optim.SGD(outer, lr=0.1, momentum=0.9, nesterov=True)
    expected, velocity = ours[2].weight.detach().double().numpy().reshape(16, -1), 0

    for _ in range(3):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(one)
            one.grad = other.grad.clone()
        gradient = theirs[2].weight.grad.double().numpy().reshape(16, -1)
        velocity = 0.9 * velocity + gradient
        left, values, right = np.linalg.svd(gradient + 0.9 * velocity, full_matrices=False)
        expected = expected - 0.05 * (left * pushed(values) @ right + 0.2 * expected)
        optimizer.step()
        sgd.step()

    np.testing.assert_allclose(ours[2].weight.detach().reshape(16, -1), expected, atol=1e-5)
    torch.testing.assert_close([each for each in ours.parameters() if each is not ours[2].weight], outer)


def test_the_head_of_any_network_is_its_last_layer_with_parameters():
    layers = nn.Sequential(network(), nn.Identity())
    assert head_parameters(layers) == set(layers[0][-1].parameters())


def rates(schedule, steps, **arguments):
    optimizer = torch.optim.SGD(network().parameters(), lr=1.0)
    scheduler, found = schedule(optimizer, steps, **arguments), []
    for _ in range(steps):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return np.array(found)


def test_schedules_are_fractions_of_training():
    assert rates(Steps, 200, warmup=0.025)[[0, 4, 159, 160, 180]] == pytest.approx([0.2, 1, 1, 0.01, 1e-4])
    assert rates(Linear, 4, warmup=0) == pytest.approx([1, 0.75, 0.5, 0.25])
    assert rates(Cosine, 9, warmup=0) == pytest.approx(rates(torch.optim.lr_scheduler.CosineAnnealingLR, 9))
    assert [rates(schedule, 1)[0] for schedule in (Linear, Cosine, Steps)] == [1, 1, 1]


@pytest.mark.parametrize("name", options("optimizer"))
def test_an_overflow_in_float16s_first_step_is_skipped_cleanly(name):
    def weights_after(factors):
        layers, scaler = network(), torch.amp.GradScaler("cpu")
        optimizer = build("optimizer", config(f"optimizer={name}")["optimizer"], network=layers)
        for factor in factors:
            scaler.scale(factor * sum(each.square().sum() for each in layers.parameters())).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        return layers.state_dict()

    torch.testing.assert_close(weights_after([torch.inf, 1]), weights_after([1]))
