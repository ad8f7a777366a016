"""A network as one ONNX or `torch.export` file, checked against the network before it is written."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tailfocus import atomic
from tailfocus.data.images import preprocessing
from tailfocus.data.pictures import Reader
from tailfocus.errors import BadInput, missing_extra
from tailfocus.metrics.decision import Decision
from tailfocus.metrics.shares import equal_shares

FREE_BATCH_SIZE = ({0: torch.export.Dim.DYNAMIC},)
LARGEST_GAP = 1e-3  # in probability, between the file and the network


class Exported(NamedTuple):
    """A file's content, and a function that runs that very content."""

    content: bytes
    run: Callable[[Tensor], Tensor]


def metadata(reader: Reader, decision: Decision) -> dict[str, Any]:
    """All that a program needs to use the file. docs/deploying.md explains each key."""
    height, width, channels = reader.shape
    correction = decision.correction
    shares = decision.shares or equal_shares(len(decision.classes))
    return {
        "classes": decision.classes,
        "preprocessing": preprocessing(*reader),
        "input": "float32 [N, C, H, W]: the preprocessed pixels divided by 255",
        "input_size": [channels, height, width],
        "white": reader.white,
        "output": "logits [N, classes], with the correction and the prior in them; their softmax is the confidence",
        "tau": correction.tau if correction else 0.0,
        "temperature": correction.temperature if correction else 1.0,
        "prior": dict(zip(decision.classes, shares, strict=True)) if correction else None,
        "recall": decision.named_recalls,
        "thresholds": decision.named_thresholds,
    }


def export(model: nn.Module, shape: tuple[int, int, int], metadata: dict[str, Any], out: Path) -> float:
    """Write `model` to `out`, and return the largest difference in probability that the check found.

    Args:
        model: Maps float images [N, *shape] on the CPU to logits.
        shape: Channels, height and width.
        metadata: Stored in the file as JSON.
        out: Ends in .onnx or .pt2.
    """
    exporters = {".onnx": _onnx, ".pt2": _pt2}
    if out.suffix.lower() not in exporters:
        raise BadInput(f"the file must end in .onnx or .pt2, not {out.name}")
    images = torch.rand(5, *shape, generator=torch.Generator().manual_seed(0))
    example = images[:2].clone()
    exported = exporters[out.suffix.lower()](model, example, metadata)

    gaps = []
    with torch.no_grad():
        for batch in (images, images[:1]):  # other batch sizes than the example's
            difference = exported.run(batch).softmax(1) - model(batch).softmax(1)
            gaps.append(difference.abs().max().item())
    if not all(gap < LARGEST_GAP for gap in gaps):
        raise BadInput(f"the exported model differs from the checkpoint by {max(gaps):.2g}; nothing was written")
    atomic.write(out, exported.content)
    return max(gaps)


def _pt2(model: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    program = torch.export.export(model, (example,), dynamic_shapes=FREE_BATCH_SIZE)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)  # it has the paths of this machine
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={"metadata.json": json.dumps(metadata)})
    content = buffer.getvalue()
    return Exported(content, torch.export.load(io.BytesIO(content)).module())


def _onnx(model: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise missing_extra("ONNX", "onnx") from error
    program = torch.onnx.export(
        model,
        (example,),
        input_names=["images"],
        output_names=["logits"],
        dynamic_shapes=FREE_BATCH_SIZE,
        verbose=False,
    )
    assert program is not None
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def run(images: Tensor) -> Tensor:
        (logits,) = session.run(None, {"images": images.numpy()})
        return torch.from_numpy(logits)

    return Exported(content, run)
