"""The 8 x 8 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak 1998)."""

import numpy as np
from sklearn.datasets import load_digits

from tailfocus.data.sets import ImageSet, Splits

# The smallest class has 174 images. Equal sizes rank the classes by index, as in CIFAR.
TRAIN, TEST = 124, 50


def digits() -> Splits:
    """Of each digit, the first 124 images to train on and the last 50 to test on."""
    source = load_digits()
    pixels = np.round(source.images * 255 / 16).astype(np.uint8)  # they come as 0 to 16
    everything = ImageSet.of(pixels, source.target, "digits")
    members = [np.flatnonzero(source.target == digit) for digit in range(10)]
    train = everything[np.concatenate([rows[:TRAIN] for rows in members])]
    test = everything[np.concatenate([rows[-TEST:] for rows in members])]
    return Splits([str(digit) for digit in range(10)], {"train": train, "test": test})
