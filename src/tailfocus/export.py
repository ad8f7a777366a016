"""A network as one ONNX or `torch.export` file, checked against the network before it is written."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tailfocus import atomic

Exported = tuple[bytes, Callable[[Tensor], Tensor]]  # the file's content, and a function that runs that content

FREE_BATCH = ({0: torch.export.Dim.DYNAMIC},)


def export(model: nn.Module, shape: tuple[int, int, int], metadata: dict[str, Any], out: Path) -> float:
    """`shape` is channels, height, width. Returns the largest difference in probability that the check found."""
    writers = {".onnx": _onnx, ".pt2": _pt2}
    if out.suffix.lower() not in writers:
        raise ValueError(f"the file must end in .onnx or .pt2, not {out.name}")
    images = torch.rand(5, *shape, generator=torch.Generator().manual_seed(0))
    content, run = writers[out.suffix.lower()](model, images[:2].clone(), metadata)
    with torch.no_grad():
        gap = max(
            (run(batch).softmax(1) - model(batch).softmax(1)).abs().max().item() for batch in (images, images[:1])
        )
    if not gap < 1e-3:
        raise ValueError(f"the exported model differs from the checkpoint by {gap:.2g}; nothing was written")
    atomic.write(out, content)
    return gap


def _pt2(model: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    buffer = io.BytesIO()
    program = torch.export.export(model, (example,), dynamic_shapes=FREE_BATCH)
    torch.export.save(program, buffer, extra_files={"metadata.json": json.dumps(metadata)})
    return buffer.getvalue(), torch.export.load(io.BytesIO(buffer.getvalue())).module()


def _onnx(model: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise ImportError('ONNX needs an extra; in the checkout, run: pip install -e ".[onnx]"') from error
    program = torch.onnx.export(
        model, (example,), input_names=["images"], output_names=["logits"], dynamic_shapes=FREE_BATCH, verbose=False
    )
    assert program is not None
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])
