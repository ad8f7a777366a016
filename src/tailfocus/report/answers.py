"""What a run answered on each image that it scored, and predictions.csv."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tailfocus.data.sets import ImageSet

COLUMNS = ("path", "label", "prediction", "probability", "confidence", "split")


class Answers(NamedTuple):
    """For each of N images, after any correction."""

    images: ImageSet
    predicted: np.ndarray  # [N] class indices
    confidence: np.ndarray  # [N], the probability of the predicted class
    of_label: np.ndarray  # [N], the probability of the class that the image is labelled as


def most_suspect_first(answers: Mapping[str, Answers]) -> Iterator[tuple[str, int]]:
    """Every image as its split and its position there, from the least believed label to the most."""
    places = [(split, position) for split, each in answers.items() for position in range(len(each.images))]
    belief = np.concatenate([each.of_label for each in answers.values()])
    for index in np.argsort(belief, kind="stable").tolist():
        yield places[index]


def prediction_rows(answers: Mapping[str, Answers], classes: Sequence[str]) -> Iterator[Sequence[str]]:
    """predictions.csv, with its header. `probability` is that of the label, `confidence` of the prediction."""
    yield COLUMNS
    for split, position in most_suspect_first(answers):
        images, predicted, confidence, of_label = answers[split]
        yield (
            str(images.names[position]),
            classes[images.labels[position]],
            classes[predicted[position]],
            f"{of_label[position]:.6g}",
            f"{confidence[position]:.6g}",
            split,
        )
