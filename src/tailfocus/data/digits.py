"""The 8 x 8 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak 1998)."""

import numpy as np
from sklearn.datasets import load_digits

from tailfocus.data.sets import ImageSet, Splits

# The smallest class has 174 images. Equal sizes rank the classes by index, as in CIFAR.
TRAIN, TEST = 124, 50


def digits() -> Splits:
    source = load_digits()
    everything = ImageSet.of(np.round(source.images * 255 / 16).astype(np.uint8), source.target, "digits")
    members = [np.flatnonzero(source.target == digit) for digit in range(10)]
    train = everything[np.concatenate([rows[:TRAIN] for rows in members])]
    test = everything[np.concatenate([rows[-TEST:] for rows in members])]
    return Splits([str(digit) for digit in range(10)], {"train": train, "test": test})
