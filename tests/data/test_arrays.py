"""The layouts of .npz files."""

import numpy as np
import pytest

from tailfocus.data.arrays import arrays
from tailfocus.errors import BadInput

X = np.random.default_rng(0).integers(256, size=(4, 8, 6, 3), dtype=np.uint8)
Y = np.array([1, 0, 1, 1])


def load(**content):
    np.savez("a.npz", **content)
    return arrays("a.npz")


@pytest.mark.parametrize(
    ("images", "labels"),
    [("x_{}", "y_{}"), ("X_{}", "Y_{}"), ("{}_images", "{}_labels"), ("{}_x", "{}_y"), ("{}X", "{}Y")],
)
def test_keys_as_people_name_them(images, labels):
    data = load(x_train=X, y_train=Y, **{images.format("test"): X[:1], labels.format("test"): Y[:1]}, comment="hello")
    assert (data.counts(), data.counts("test")) == ([1, 3], [0, 1])
    assert data.sets["train"].names[3] == "x_train[3]"
    assert data.notes == ("These arrays of a.npz are not used: comment.",)


@pytest.mark.parametrize(
    "images",
    [X / 255, X.astype(np.float32), X.astype(int), X.astype(np.uint16) * 257, X.transpose(0, 3, 1, 2), X.copy("F")],
)
def test_any_kind_of_image_array_gives_the_same_pixels_and_digests(images):
    data = load(images=images, labels=Y)
    np.testing.assert_array_equal(data.sets["train"].images(), X)
    assert data.fingerprint() == load(x_train=X, y_train=Y).fingerprint()


def test_12_bit_arrays_get_one_scale_without_the_test_images():
    deep = np.full((4, 8, 8), 3276, np.uint16)
    data = load(x_train=deep, y_train=Y, x_val=deep // 4, y_val=Y, x_test=deep * 10, y_test=Y)
    assert data.white == 4095
    assert {split: part.images().max() for split, part in data.sets.items()} == {"train": 204, "val": 51, "test": 255}
    assert arrays("a.npz", white=32760).sets["val"].images().max() == 6


@pytest.mark.parametrize(
    ("content", "classes"),
    [
        ({"y": Y[:, None].astype(np.uint8)}, ["0", "1"]),
        ({"y": Y.astype(float)}, ["0", "1"]),
        ({"y": np.eye(2)[Y]}, ["0", "1"]),
        ({"y": Y + 9}, ["9", "10"]),
        ({"y": Y + 1, "classes": ["cat", "dog"]}, ["cat", "dog"]),
        ({"y": np.array(["cat", "dog"])[Y]}, ["cat", "dog"]),
        ({"y": np.array([b"dog", b"cat"])[Y], "class_names": ["dog", "cat"]}, ["dog", "cat"]),
    ],
)
def test_any_kind_of_labels(content, classes):
    data = load(x=X, **content)
    assert (data.classes, data.sets["train"].labels.tolist()) == (classes, Y.tolist())


def test_groups_mean_the_same_in_every_split():
    data = load(x=X, y=Y, groups=["b", "b", "c", "d"], x_test=X[:2], y_test=Y[:2], groups_test=["a", "d"])
    assert data.leaked("test").tolist() == [False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_train": X - 0.5 - X.mean()}, "values from -"),
        ({"x_train": X * np.nan}, "values from nan"),
        ({"x_train": X.reshape(4, -1)}, r"\[N, H, W, 1 or 3\]"),
        ({"y_train": -Y}, "label -1"),
        ({"y_train": 2 * Y, "classes": ["a", "b"]}, "label 2"),
        ({"y_train": Y / 2}, "integer labels"),
        ({"y_train": np.ones((4, 2))}, "one class"),
        ({"y_train": Y[:3]}, "needs 4 integer labels"),
        ({"test_x": X}, "pairs"),
        ({"x_dev": X, "y_dev": Y}, "pairs"),
        ({"train_images": X}, "keep one"),
        ({"classes": np.array(["a", None])}, "plain arrays"),
    ],
)
def test_bad_arrays_name_the_cause(change, message):
    with pytest.raises(BadInput, match=message):
        load(**{"x_train": X, "y_train": Y} | change)
