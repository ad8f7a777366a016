"""What a reader sees of a loss: its example, its signature and its repr."""

import doctest
import inspect

import pytest
import torch

from tailfocus import losses

every_class = pytest.mark.parametrize("name", losses.__all__)


@every_class
def test_the_example_runs(name):
    kind = getattr(losses, name)
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {"torch": torch, name: kind}, name, None, None)
    result = doctest.DocTestRunner(verbose=False).run(example)
    assert result.attempted > 0
    assert result.failed == 0


@every_class
def test_every_argument_is_explicit_and_described(name):
    kind = getattr(losses, name)
    parameters = inspect.signature(kind).parameters
    assert set(parameters) >= set(inspect.signature(losses.Criterion).parameters)
    described = kind.__doc__.partition("Args:")[2].partition("Shapes:")[0]
    assert [name for name in parameters if name not in described] == []


@pytest.mark.parametrize(
    ("loss", "text"),
    [
        (losses.FocalLoss(gamma=1.5), "FocalLoss(alpha=0.25, gamma=1.5, detach_weight=False)"),
        (losses.FocalLossAlt(), "FocalLossAlt(alpha=0.25, gamma=2.0, beta=1.0)"),
        (losses.SoftmaxFocalLoss(reduction="sum"), "SoftmaxFocalLoss(gamma=2.0, reduction='sum')"),
        (losses.CrossEntropyLoss(weight=[1, 2]), "CrossEntropyLoss(weight=<2 classes>)"),
        (losses.LogitAdjustedLoss([9, 1], label_smoothing=0.1), "LogitAdjustedLoss(tau=1.0, label_smoothing=0.1)"),
        (losses.LDAMLoss([9, 1]), "LDAMLoss(max_margin=0.5, scale=30.0)"),
        (losses.VSLoss([9, 1]), "VSLoss(gamma=0.2, tau=1.2)"),
    ],
)
def test_repr_shows_the_settings(loss, text):
    assert repr(loss) == text
