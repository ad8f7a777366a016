"""How alike two thumbnails are, from 0 to 1, with no network.

Two measures count, and either is enough:

- Detail: the cosine between fine patterns, whatever the exposure, once what all the images share is played down.
- Pixels: nearly equal colours everywhere. This catches pictures too simple to have detail of their own.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from tailfocus.data.neighbours import close_pairs

SIDE = 32  # of a thumbnail
TWIN = 0.6  # the least likeness of twins
CHUNK = 2048  # images or pairs at a time

FREQUENCIES = 256  # the lowest of a thumbnail's 1,024; higher ones don't survive a small shift
BLURS = (0.6, 2.0)  # in pixels: detail is the difference between these two Gaussian blurs
SHIFTS = (-0.5, 0.0, 0.5)  # in pixels; a part is never photographed twice in exactly the same place
WORTH_SHIFTING = 0.4
COMMON_VARIANCE = 0.003  # a pattern that explains a larger share of all detail is common to the data set
MANY_COPIES = 5  # in a small set, this many copies of one picture don't yet make its pattern common
LEAST_WEIGHT = 0.12  # or a picture with very many copies would vanish

PIXEL_DISTANCE = 0.25  # between twins at most, as a share of their contrast


class Links(NamedTuple):
    """Pairs of thumbnails, int64 [P, 2], and their likeness, [P]."""

    pairs: np.ndarray
    likeness: np.ndarray


def find_links(thumbnails: np.ndarray) -> Links:
    """The pairs among uint8 `thumbnails` [N, 32, 32, C] whose likeness is over `TWIN`. A pair may come twice."""
    both = (_by_detail(thumbnails), _by_pixels(thumbnails))
    pairs = np.concatenate([links.pairs for links in both])
    likeness = np.concatenate([links.likeness for links in both])
    return Links(pairs[likeness > TWIN], likeness[likeness > TWIN])


def _by_detail(thumbnails: np.ndarray) -> Links:
    vectors = np.concatenate([_detail(_log_grey(thumbnails[part])) for part in _chunks(len(thumbnails))])
    mean, weights = _what_is_common(vectors)

    def own(detail: np.ndarray) -> np.ndarray:
        is_flat = ~detail.any(1, keepdims=True)
        return np.where(is_flat, np.float32(0), _unit((detail - mean) @ weights))

    for part in _chunks(len(vectors)):
        vectors[part] = own(vectors[part])
    pairs = close_pairs(vectors, WORTH_SHIFTING, cells_each=16)

    likeness = np.zeros(len(pairs), np.float32)
    for part in _chunks(len(pairs)):
        first, of_pair = np.unique(pairs[part, 0], return_inverse=True)
        grey = _log_grey(thumbnails[first])
        second = vectors[pairs[part, 1]]
        for down, right in itertools.product(SHIFTS, SHIFTS):
            shifted = own(_detail(grey, down, right))[of_pair]
            likeness[part] = np.maximum(likeness[part], np.vecdot(shifted, second))
    return Links(pairs, likeness)


def _log_grey(thumbnails: np.ndarray) -> np.ndarray:
    """Exposure multiplies the pixels, so it only adds to their logarithm. The 8 keeps dark noise small."""
    channels = thumbnails.shape[3]
    grey = sum(thumbnails[..., channel].astype(np.float32) for channel in range(channels)) / np.float32(channels)
    logarithm = np.log(grey + 8)
    return logarithm - logarithm[:, :1, :1]  # so that a flat picture is exactly 0


def _detail(grey: np.ndarray, down: float = 0, right: float = 0) -> np.ndarray:
    """[N, FREQUENCIES] of length 1: the difference of two blurs, which in cosine space is a gain for each frequency."""
    spectrum = _cosine_transform(down) @ grey @ _cosine_transform(right).T
    along_a_side = (np.pi * np.arange(SIDE) / SIDE) ** 2
    squared_frequency = np.add.outer(along_a_side, along_a_side).ravel()
    lowest = np.argsort(squared_frequency, kind="stable")[1 : FREQUENCIES + 1]
    fine, coarse = (np.exp(-(blur**2) * squared_frequency[lowest] / 2) for blur in BLURS)
    gain = (fine - coarse).astype(np.float32)
    return _unit(spectrum.reshape(len(grey), -1)[:, lowest] * gain)


def _cosine_transform(shift: float) -> np.ndarray:
    """[32, 32]: the matrix that moves a line of pixels by `shift`, and gives its spectrum."""
    positions = np.arange(SIDE)
    sampled_at = np.clip(positions + shift, 0, SIDE - 1)
    interpolation = np.maximum(0, 1 - abs(np.subtract.outer(sampled_at, positions)))
    return dct(interpolation, axis=0, norm="ortho").astype(np.float32)


def _what_is_common(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean detail, and a matrix that shrinks the principal components which many images share.

    The weights fall smoothly. Removing a fixed number of components would jump when a few files are added.
    """
    mean = detail.mean(0, dtype=np.float64).astype(np.float32)
    covariance = detail.T @ detail / len(detail) - np.outer(mean, mean)
    variances, components = np.linalg.eigh(covariance)
    common = max(COMMON_VARIANCE, MANY_COPIES / len(detail))
    weights = (common / variances.clip(min=common)).clip(min=LEAST_WEIGHT)
    return mean, (components * weights) @ components.T


def _by_pixels(thumbnails: np.ndarray) -> Links:
    count = len(thumbnails)
    coarse = np.concatenate([_coarse(thumbnails[part]) for part in _chunks(count)])
    coarse -= coarse.mean(0)
    pairs = close_pairs(_unit(coarse), above=0.9, cells_each=3)

    # Where all images are much alike, as under a fixed camera, twins must be closer than images usually are.
    sample = thumbnails[:: max(1, count // CHUNK)]
    usual_distance = np.sqrt(2 * sample.var(0, dtype=np.float32).mean())
    contrast = np.concatenate([_contrast(thumbnails[part]) for part in _chunks(count)])
    scale = contrast[pairs].min(1).clip(max=usual_distance)

    distance = np.zeros(len(pairs), np.float32)
    for part in _chunks(len(pairs)):
        first, second = pairs[part].T
        distance[part] = _root_mean_square(thumbnails[first].astype(np.float32) - thumbnails[second])
    share = distance / scale.clip(min=1e-3)
    return Links(pairs, 1 - (1 - TWIN) * share / PIXEL_DISTANCE)


def _coarse(thumbnails: np.ndarray) -> np.ndarray:
    """[N, 8 * 8 * C]: the sums of blocks of 4 x 4 pixels."""
    rows = sum(thumbnails[:, offset::4].astype(np.float32) for offset in range(4))
    blocks = sum(np.asarray(rows)[:, :, offset::4] for offset in range(4))
    return np.reshape(blocks, (len(thumbnails), -1))


def _contrast(thumbnails: np.ndarray) -> np.ndarray:
    """[N]: how far a picture is from a flat one of its mean colour."""
    by_channel = np.moveaxis(thumbnails, 3, 1).astype(np.float32, order="C")
    return _root_mean_square(by_channel - by_channel.mean((2, 3), keepdims=True))


def _root_mean_square(images: np.ndarray) -> np.ndarray:
    values = images.reshape(len(images), -1)
    return np.sqrt(np.vecdot(values, values) / values.shape[1])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))
