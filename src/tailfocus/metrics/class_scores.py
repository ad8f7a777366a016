"""Our scores as a torchmetrics `Metric`."""

from collections.abc import Sequence

from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from tailfocus.errors import BadInput
from tailfocus.metrics.names import named_scores
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.scores import score


class ClassScores(Metric):
    """Accuracy, balanced accuracy, calibration and the rest, and each class's precision, recall and F1, by name.

    Args:
        classes: The names, in the order of the logits.
        train_counts: The training images of each class, for the scores `many`, `medium` and `few`.

    Attributes:
        outputs: What `compute` last scored, from all ranks. It outlives `reset`.
    """

    full_state_update = False
    logits: list[Tensor]
    labels: list[Tensor]
    outputs: Outputs

    def __init__(self, classes: Sequence[str], train_counts: Sequence[int] | None = None) -> None:
        super().__init__()
        if train_counts is not None and (len(train_counts) != len(classes) or min(train_counts) < 1):
            raise BadInput(f"train_counts needs {len(classes)} numbers above 0, one for each class")
        self.classes = classes
        self.train_counts = train_counts
        self.add_state("logits", default=[], dist_reduce_fx="cat")
        self.add_state("labels", default=[], dist_reduce_fx="cat")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        """Add a batch: logits [N, C] and labels [N]."""
        self.logits.append(logits.float())
        self.labels.append(labels)

    def compute(self) -> dict[str, float]:
        """The scores of all batches, by the names of `named_scores`."""
        self.outputs = Outputs(dim_zero_cat(self.logits).cpu(), dim_zero_cat(self.labels).cpu())
        labels = self.outputs.labels
        if labels.ndim != 1 or labels.min() < 0 or labels.max() >= len(self.classes):
            raise BadInput(f"validation and test labels must be class indices [N], from 0 to {len(self.classes) - 1}")
        scores = score(self.outputs.logits, self.outputs.labels, self.train_counts)
        return named_scores(scores, self.classes)
