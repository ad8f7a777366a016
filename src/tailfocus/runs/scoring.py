"""The images that a finished run can be scored on: its own test split, or other data that it hasn't seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailfocus.config.composing import overridden
from tailfocus.config.data import load_source, make_splitter
from tailfocus.config.settings import Config
from tailfocus.config.trust import check_trusted
from tailfocus.data.sets import ImageSet, Splits, digest
from tailfocus.data.twins import twins_among
from tailfocus.errors import BadInput, note, some
from tailfocus.metrics.results import Results
from tailfocus.runs import images
from tailfocus.runs.folder import Run


def data_settings(run: Run, overrides: Sequence[str], trust: Sequence[str]) -> Config:
    """The run's `data` settings with `overrides`, once they are seen to name trusted code and data that exists."""
    data = run.config()["data"]
    if overrides:
        data = overridden({"data": data}, overrides, allowed=("data",))["data"]
    check_trusted(data, trust)
    if images.is_missing(data):
        raise BadInput(
            f"looked for the data in {data['root']}, which doesn't exist; say where it is with data.root=PATH"
        )
    return data


def images_to_score(run: Run, results: Results, overrides: Sequence[str], trust: Sequence[str]) -> Splits:
    """The run's own splits or, if `overrides` name other data, a "test" split of that, with the run's labels."""
    data = data_settings(run, overrides, trust)
    if not overrides:
        source = images.current_source(data)
        splits = images.recorded_splits(run, data, source)
        if images.has_changed(run, data, source):
            hint = f" To score it as it is now, add data.root={data['root']}" if data.get("root") else ""
            return splits.noting(f"The data has changed since the run; this is its recorded split and labels.{hint}")
        return splits

    own = run.config()["data"]
    only_the_root_differs = data | {"root": None} == own | {"root": None}
    if only_the_root_differs and not images.has_changed(run, data, images.current_source(data)):
        return images.recorded_splits(run, data)
    return _unseen(run, results, data, trust)


def _unseen(run: Run, results: Results, data: Config, trust: Sequence[str]) -> Splits:
    """Other data may overlap with the run's, as when it is the same folder with a few files more."""
    if "white" in data and data["white"] is None:
        data = data | {"white": run.origin().white}  # the network knows only its own scale of grey
    other = make_splitter(data).grouped(load_source(data, results.input_shape))
    if list(other.shape) != results.input_shape:
        raise BadInput(f"the images are {list(other.shape)}, but the run was trained on {results.input_shape}")
    given = other.sets["test"] if "test" in other.sets else ImageSet.join(list(other.sets.values()))
    given = _relabelled(given, other.classes, results.classes)

    seen_digests = np.array([row.digest for row in run.split_rows() if row.split != "test"], np.uint64)
    pixel_digests = np.array([digest(given.store[row]) for row in given.rows], np.uint64)
    is_seen = np.isin(given.digests, seen_digests) | np.isin(pixel_digests, seen_digests)
    notes = list(other.notes)
    what = "that the run trained or validated on"
    if data["twins"] and not is_seen.all():
        known = _seen_images(run, trust)
        if known is None:
            notes.append("The run's own images are gone, so near-copies of them among these can't be left out.")
        else:
            is_seen |= twins_among(given, known)
            what += ", or that are twins of those"

    if is_seen.all():
        raise BadInput("the run trained or validated on every one of these images, so they can't test it")
    which = "the test split" if "test" in other.sets else "all"
    left_out = f", without the {is_seen.sum():,} {what}" if is_seen.any() else ""
    note(f"Scoring {(~is_seen).sum():,} images: {which} of this data{left_out}.")
    return Splits(results.classes, {"test": given[~is_seen]}, tuple(notes))


def _seen_images(run: Run, trust: Sequence[str]) -> ImageSet | None:
    try:
        own = images.recorded_splits(run, data_settings(run, (), trust))
    except BadInput:
        return None
    return ImageSet.join([part for split, part in own.sets.items() if split != "test"])


def _relabelled(part: ImageSet, its_classes: list[str], classes: list[str]) -> ImageSet:
    index = {name: number for number, name in enumerate(classes)}
    present = [its_classes[label] for label in np.unique(part.labels)]
    if unknown := [repr(name) for name in present if name not in index]:
        raise BadInput(f"the run doesn't know class {some(unknown)}; it knows {some(classes)}")
    new_labels = np.array([index.get(name, -1) for name in its_classes])
    return replace(part, labels=new_labels[part.labels])
