"""The images that a finished run can be scored on: its own test split, or other data that it hasn't seen."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailfocus.config.composing import overridden
from tailfocus.config.data import load_source, make_splitter
from tailfocus.config.trust import check_trusted
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.errors import BadInput, note, some
from tailfocus.metrics.results import Results
from tailfocus.runs.folder import Run


def own_splits(run: Run, results: Results, overrides: Sequence[str], trust: Sequence[str]) -> Splits:
    """The splits that `run` trained on. `overrides` may say where the data has moved."""
    source = _source(run, results, overrides, trust)
    if source.fingerprint() != run.origin().source:
        raise BadInput("the data has changed since the run; point data.root=PATH to the original")
    return make_splitter(run.config()["data"])(source)


def test_images(run: Run, results: Results, overrides: Sequence[str], trust: Sequence[str]) -> list[ImageSet]:
    """The run's test split or, if `overrides` name other data, that data's test split or else all of it."""
    if not overrides:
        return [own_splits(run, results, overrides, trust).sets["test"]]
    source = _source(run, results, overrides, trust)
    if source.fingerprint() == run.origin().source:  # it has only moved
        return [make_splitter(run.config()["data"])(source).sets["test"]]
    return _unseen(run, results.classes, source)


def _source(run: Run, results: Results, overrides: Sequence[str], trust: Sequence[str]) -> Splits:
    data = run.config()["data"]
    if overrides:
        data = overridden({"data": data}, overrides, allowed=("data",))["data"]
    check_trusted(data, trust)
    root = data.get("root")
    if root and not os.path.exists(root):
        raise BadInput(f"looked for the data in {root}, which doesn't exist; say where it is with data.root=PATH")
    source = load_source(data, tuple(results.input_shape))
    if list(source.shape) != results.input_shape:
        raise BadInput(f"the images are {list(source.shape)}, but the run was trained on {results.input_shape}")
    return source


def _unseen(run: Run, classes: list[str], other: Splits) -> list[ImageSet]:
    """Other data may overlap with the run's, as when it is the same folder with a few files more."""
    given = [other.sets["test"]] if "test" in other.sets else list(other.sets.values())
    seen = np.array(run.seen_digests(), np.uint64)
    parts = [_relabelled(part, other.classes, classes)[~np.isin(part.digests, seen)] for part in given]

    total = sum(len(part) for part in given)
    kept = sum(len(part) for part in parts)
    if not kept:
        raise BadInput("the run trained or validated on every one of these images, so they can't test it")
    which = "the test split" if "test" in other.sets else "all"
    left_out = f", without the {total - kept:,} that the run trained or validated on" if kept < total else ""
    note(f"Scoring {kept:,} images: {which} of this data{left_out}.")
    return [part for part in parts if len(part)]


def _relabelled(part: ImageSet, its_classes: list[str], classes: list[str]) -> ImageSet:
    index = {name: number for number, name in enumerate(classes)}
    present = [its_classes[label] for label in np.unique(part.labels)]
    if unknown := [repr(name) for name in present if name not in index]:
        raise BadInput(f"the run doesn't know class {some(unknown)}; it knows {some(classes)}")
    new_labels = np.array([index.get(name, -1) for name in its_classes])
    return replace(part, labels=new_labels[part.labels])
