"""A finished run, from its folder alone: predict, evaluate, export."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tailfocus.build.data import load_source, make_splitter
from tailfocus.build.network import make_network
from tailfocus.data.images import find_images, try_decode
from tailfocus.data.loader import evaluation_batch_size
from tailfocus.data.parallel import map_chunks
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.runs import tensor_files
from tailfocus.devices import device_type
from tailfocus.export import export
from tailfocus.inference import in_float32, outputs
from tailfocus.errors import note, some
from tailfocus.metrics.prior import log_prior
from tailfocus.config.overrides import overridden
from tailfocus.runs import Run
from tailfocus.config.settings import check_trusted

PathLike = str | os.PathLike[str]


class Prediction(NamedTuple):
    """The likeliest classes with their probabilities, best first; or, for an unreadable file, `error`."""

    path: str
    ranking: Sequence[tuple[str, float]] = ()
    error: str | None = None

    @property
    def label(self) -> str | None:
        return self.ranking[0][0] if self.ranking else None


class Predictor(nn.Module):
    """The run's selected network with its prior correction and temperature, unless `raw`.

    Called on float images [N, C, H, W] from 0 to 1, it gives logits. `trust` names classes of your own that the
    run's config may import.
    """

    offset: Tensor

    def __init__(self, run: PathLike, raw: bool = False, trust: Sequence[str] = (), accelerator: str = "auto") -> None:
        super().__init__()
        self.run, self.trust = Run.open(run), tuple(trust)
        self.config, self.metrics = self.run.config(), self.run.metrics()
        check_trusted(self.config["model"], self.trust)
        self.classes, self.shape = self.metrics["classes"], tuple(self.metrics["input_shape"])
        self.network = make_network(
            self.config, self.shape, len(self.classes), fresh=False, cosine_scale=self.metrics["cosine_scale"]
        )
        weights = tensor_files.load(self.run.best_checkpoint)["state_dict"]
        try:
            self.network.load_state_dict({key.removeprefix("network."): value for key, value in weights.items()})
        except RuntimeError as error:
            raise ValueError(
                f"{self.run.best_checkpoint} doesn't fit the run's model; has its code changed?"
            ) from error
        self.correction = None if raw else self.metrics["correction"]
        self.tau: float = self.correction["tau"] if self.correction else 0.0
        self.temperature: float = self.correction["temperature"] if self.correction else 1.0
        self.register_buffer("offset", self.tau * log_prior(self.metrics["train_counts"]))
        self.device = torch.device(device_type(accelerator))
        self.to(self.device).eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return (self.network(images) - self.offset) / self.temperature

    def describe(self) -> str:
        if not self.correction:
            return "Raw outputs: no prior correction and no temperature."
        return f"With the run's prior correction (tau {self.tau:g}, temperature {self.temperature:.2f})."

    def predict(self, *paths: PathLike, top: int = 3) -> Iterator[Prediction]:
        """One prediction for each file, and for each image below each folder, a batch at a time."""
        on_cpu, threads, one_at_a_time = self.device.type == "cpu", torch.get_num_threads(), Lock()

        def batch(files: list[str]) -> list[Prediction]:
            decoded = {path: try_decode(path, self.shape) for path in files}
            errors = {path: why for path, why in decoded.items() if isinstance(why, str)}
            images = {path: image for path, image in decoded.items() if not isinstance(image, str)}
            # Each thread takes one core. torch's own threads would spin on the cores that decoding needs.
            torch.set_num_threads(1)
            with nullcontext() if on_cpu else one_at_a_time:
                rankings = dict(zip(images, self._rank([*images.values()], top), strict=True)) if images else {}
            return [Prediction(path, rankings.get(path, ()), errors.get(path)) for path in files]

        try:
            yield from map_chunks(batch, list(_files(paths)), evaluation_batch_size(self.network.size, self.device))
        finally:
            torch.set_num_threads(threads)

    def _rank(self, images: list[np.ndarray], top: int) -> Iterator[list[tuple[str, float]]]:
        logits = in_float32(self, torch.from_numpy(np.stack(images)).to(self.device))
        best = logits.softmax(1).topk(min(top, len(self.classes)))
        for indices, values in zip(best.indices.tolist(), best.values.tolist(), strict=True):
            yield [(self.classes[index], value) for index, value in zip(indices, values, strict=True)]

    def evaluate(self, *overrides: str) -> dict[str, Any]:
        """Scores on the run's test split or, with overrides of `data`, on other data: its test split, or else all."""
        from tailfocus.engine.results import both_scores  # torchmetrics is slow to import

        source, is_own = self._source(overrides, must_be_own=not overrides)
        parts = [make_splitter(self.config)(source).sets["test"]] if is_own else self._unseen(source)
        logits = torch.cat([outputs(self.network, part) for part in parts])
        labels = torch.from_numpy(np.concatenate([part.labels for part in parts]))
        scores = both_scores("test", logits, labels, self.metrics["train_counts"], self.correction)
        return (
            {key: self.metrics[key] for key in ("classes", "train_counts")} | {"correction": self.correction} | scores
        )

    def own_data(self, *overrides: str) -> Splits:
        """The splits that the run trained on. `data.root=...` says where they have moved to."""
        return make_splitter(self.config)(self._source(overrides, must_be_own=True)[0])

    def _source(self, overrides: Sequence[str], must_be_own: bool) -> tuple[Splits, bool]:
        config = overridden({"data": self.config["data"]}, overrides, ("data",)) if overrides else self.config
        check_trusted(config["data"], self.trust)
        root = config["data"].get("root")
        if root and not os.path.exists(root):
            raise ValueError(f"looked for the data in {root}, which doesn't exist; say where it is with data.root=PATH")
        source = load_source(config, self.shape)
        is_own = source.fingerprint() == self.run.origin()["source"]
        if must_be_own and not is_own:
            raise ValueError(f"the data in {root} has changed since the run; point data.root=PATH to the original")
        if source.shape != self.shape:
            raise ValueError(f"the images are {list(source.shape)}, but the run was trained on {list(self.shape)}")
        return source, is_own

    def _unseen(self, other: Splits) -> list[ImageSet]:
        """Other data may overlap with the run's, as when it is the same folder with a few files more."""
        given = [other.sets["test"]] if "test" in other.sets else [*other.sets.values()]
        seen = np.array(self.run.seen_digests(), np.uint64)
        parts = [self._relabelled(part, other.classes)[~np.isin(part.digests, seen)] for part in given]
        total, kept = sum(map(len, given)), sum(map(len, parts))
        if not kept:
            raise ValueError("the run trained or validated on every one of these images, so they can't test it")
        left_out = f", without the {total - kept:,} that the run trained or validated on" if kept < total else ""
        note(f"Scoring {kept:,} images: {'the test split' if 'test' in other.sets else 'all'} of this data{left_out}.")
        return [part for part in parts if len(part)]

    def _relabelled(self, part: ImageSet, names: list[str]) -> ImageSet:
        index = {name: number for number, name in enumerate(self.classes)}
        if unknown := [repr(names[label]) for label in np.unique(part.labels) if names[label] not in index]:
            raise ValueError(f"the run doesn't know class {some(unknown)}; it knows {some(self.classes)}")
        return replace(part, labels=np.array([index.get(name, -1) for name in names])[part.labels])

    def export(self, out: PathLike) -> float:
        """Writes FILE.onnx or FILE.pt2. Returns the largest difference in probability between it and this model."""
        height, width, channels = self.shape
        metadata = {
            "classes": self.classes,
            "input_size": [channels, height, width],
            "tau": self.tau,
            "temperature": self.temperature,
        }
        try:
            return export(self.cpu(), (channels, height, width), metadata, Path(out))
        finally:
            self.to(self.device)


def _files(paths: Iterable[PathLike]) -> Iterator[str]:
    for path in map(str, paths):
        found = list(find_images(path)) if os.path.isdir(path) else [path]
        if not found:
            raise ValueError(f"found no images in {path}")
        yield from found
