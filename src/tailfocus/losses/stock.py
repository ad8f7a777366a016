"""What the losses of `torch.nn` need, to stand where ours do."""

import torch
from torch import Tensor, nn

# These compare each logit with a target of its own, so they need one-hot rows in place of class indices.
NEED_ROWS = (nn.BCEWithLogitsLoss, nn.MultiLabelSoftMarginLoss, nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss)
# In these `weight` means what it does in ours: a factor on the loss of each sample of a class.
TAKE_CLASS_WEIGHTS = (nn.CrossEntropyLoss, nn.MultiMarginLoss)
# The others want probabilities, pairs, sequences or targets of -1 and 1, and would train on nonsense.
CLASSIFY_FROM_LOGITS = (*NEED_ROWS, *TAKE_CLASS_WEIGHTS)


def targets_for(criterion: object, targets: Tensor, num_classes: int) -> Tensor:
    """Class indices [N] or soft targets [N, C], in the form that `criterion` takes."""
    if targets.ndim == 1 and isinstance(criterion, NEED_ROWS):
        rows = torch.zeros(len(targets), num_classes, device=targets.device)
        return rows.scatter_(1, targets[:, None], 1.0)
    return targets
