"""Classes that a caller rules out with a logit of -inf."""

from torch import Tensor

# Stands in for -inf. Its probability is exactly 0 too, but 0 * MASKED and MASKED - MASKED are 0, not NaN.
# Even its square fits in float32.
MASKED = -1e18


def finite_masks(logits: Tensor) -> Tensor:
    """A copy with MASKED for -inf. NaN and +inf stay, so that a run that diverges still shows it."""
    return logits.clamp_min(MASKED)
