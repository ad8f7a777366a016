"""The report's thumbnails: the worst mistakes, labels that are likely wrong, and twins."""

import base64
import io
from collections.abc import Mapping
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from PIL import Image

from tailfocus.data.sets import ImageSet, Splits
from tailfocus.data.twins import TwinGroup, twin_groups
from tailfocus.metrics.results import Results
from tailfocus.report.answers import Answers, most_suspect_first
from tailfocus.report.text import number, printable

THUMBNAIL_SIDE = 112
PNG_UP_TO = 64 * 64  # pixels; larger thumbnails are JPEGs, to keep the page small
PICTURES_A_ROW = 8
WORST_CLASSES, SUSPECTS, CONFLICTS, LARGEST_GROUPS = 5, 24, 8, 3


class Picture(NamedTuple):
    """A thumbnail, with the file that it shows."""

    source: str  # a data URL
    path: str
    name: str  # the path's last two parts
    caption: str


class Gallery(NamedTuple):
    """A titled row of pictures."""

    title: str
    pictures: list[Picture]


class Twins(NamedTuple):
    """What the report shows of the copies and near-copies."""

    conflicts: list[Gallery]
    conflict_count: int
    largest: list[Gallery]
    group_count: int


def worst_mistakes(results: Results, answers: Answers) -> list[Gallery]:
    """The most confident mistakes on each of the classes with the lowest recall."""
    recall = results.final.per_class.recall
    imperfect = [label for label in results.final.classes_by_recall() if recall[label] != 1]
    galleries = []
    for label in imperfect[:WORST_CLASSES]:
        wrong = np.flatnonzero((answers.images.labels == label) & (answers.predicted != label))
        most_confident = wrong[np.argsort(-answers.confidence[wrong], kind="stable")][:PICTURES_A_ROW]
        pictures = [_picture(answers.images, each, _guess(results, answers, each)) for each in most_confident]
        galleries.append(Gallery(f"{results.classes[label]}: recall {number(recall[label])}%", pictures))
    return galleries


def likely_wrong_labels(results: Results, answers: Mapping[str, Answers]) -> list[Picture]:
    """The images whose label the network believes least, among those that it takes for something else."""
    pictures = []
    for split, position in islice(most_suspect_first(answers), SUSPECTS):
        each = answers[split]
        label = each.images.labels[position]
        if each.predicted[position] != label:
            caption = f"labelled {results.classes[label]}; {_guess(results, each, position)}"
            pictures.append(_picture(each.images, position, caption))
    return pictures


def twins(splits: Splits) -> Twins:
    """The twins that have different labels, and the largest groups of twins."""
    groups = twin_groups(splits)
    conflicting = [group for group in groups if group.conflicting]
    return Twins(
        conflicts=[_twin_gallery(splits, group) for group in conflicting[:CONFLICTS]],
        conflict_count=len(conflicting),
        largest=[_twin_gallery(splits, group) for group in groups[:LARGEST_GROUPS]],
        group_count=len(groups),
    )


def _twin_gallery(splits: Splits, group: TwinGroup) -> Gallery:
    one_of_each_label = list({member.label: member for member in group.members}.values())
    others = [member for member in group.members if member not in one_of_each_label]
    shown = [*one_of_each_label, *others][:PICTURES_A_ROW]
    pictures = [_picture(splits.sets[each.split], each.position, f"labelled {each.label}") for each in shown]
    return Gallery(f"{len(group.members):,} images", pictures)


def _guess(results: Results, answers: Answers, position: int) -> str:
    return f"taken for {results.classes[answers.predicted[position]]} ({number(answers.confidence[position])}%)"


def _picture(images: ImageSet, position: int, caption: str) -> Picture:
    (pixels,) = images.images(slice(position, position + 1))
    is_grey = pixels.shape[2] == 1
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    kind = "png" if image.width * image.height <= PNG_UP_TO else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, kind)

    source = f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
    path = printable(str(images.names[position]))
    return Picture(source, path, "/".join(PurePath(path).parts[-2:]), caption)
