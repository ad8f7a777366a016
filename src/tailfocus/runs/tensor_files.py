"""The only way that checkpoints are written and read."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning_utilities import apply_to_collection

from tailfocus import atomic


def save(checkpoint: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own file writer reports a full disk as a corrupt stream
    torch.save(apply_to_collection(checkpoint, torch.Tensor, torch.Tensor.cpu), buffer)  # so that it loads anywhere
    atomic.write(path, buffer.getbuffer())


def load(path: Path) -> dict[str, Any]:
    content = io.BytesIO(path.read_bytes())
    try:
        return torch.load(content, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or holds more than tensors and plain values") from error
