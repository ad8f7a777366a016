"""Image classification with rare classes.

run = tailfocus.train("data=digits", "loss=ce")    # the command line's overrides
tailfocus.Predictor(run)                           # a finished run, put to use
tailfocus.Classifier(network, criterion, classes)  # the LightningModule, for a Trainer of your own
tailfocus.CudaGraphStrategy()                      # the speed, for any LightningModule
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailfocus.api import train
    from tailfocus.classifier import Classifier
    from tailfocus.cuda_graph import CudaGraphStrategy
    from tailfocus.data.module import ImageData
    from tailfocus.errors import BadInput
    from tailfocus.predictor import Predictor

__all__ = ["BadInput", "Classifier", "CudaGraphStrategy", "ImageData", "Predictor", "train"]

_MODULES = {
    "BadInput": "tailfocus.errors",
    "Classifier": "tailfocus.classifier",
    "CudaGraphStrategy": "tailfocus.cuda_graph",
    "ImageData": "tailfocus.data.module",
    "Predictor": "tailfocus.predictor",
    "train": "tailfocus.api",
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `import tailfocus` doesn't wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'tailfocus' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
