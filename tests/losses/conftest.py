import pytest

from tailfocus import losses


class Poly1(losses.Criterion):
    """A user's own loss, with no care for masks or derivatives."""

    def __init__(self, epsilon=1.0, **shared):
        super().__init__(**shared)
        self.epsilon = epsilon

    def of_every_label(self, logits):
        log_p = logits.log_softmax(1)
        return self.epsilon * (1 - log_p.exp()) - log_p


LOSSES = {name: (getattr(losses, name), {}) for name in losses.__all__ if name != "Criterion"} | {
    "FocalLoss, gamma 0": (losses.FocalLoss, {"gamma": 0}),
    "FocalLoss, gamma 0.5": (losses.FocalLoss, {"gamma": 0.5}),
    "FocalLoss, tau": (losses.FocalLoss, {"tau": 0.5}),
    "SoftmaxFocalLoss, gamma 0.5": (losses.SoftmaxFocalLoss, {"gamma": 0.5}),
    "Poly1": (Poly1, {}),
}


@pytest.fixture(params=LOSSES)
def any_loss(request):
    """Builds each shipped loss in turn, then the settings that take another path, then a user's own."""
    kind, settings = LOSSES[request.param]

    def build(classes=4, **shared):
        return kind(counts=[100, 30, 10, 5][:classes], **settings, **shared)

    return build
