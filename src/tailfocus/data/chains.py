"""From links between pictures to groups of twins.

A is like B, B is like C, and so on: such a chain can swallow a class, or tie all the user's groups into one.
Its weaker links are cut, step by step, until the pieces are small enough.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tailfocus.data.likeness import Links

# Where the data says that two pictures differ, it takes more likeness to link them.
ACROSS_LABELS = 0.7
ACROSS_GROUPS = 0.8
STRICTER = (0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98)
NEVER_A_CHAIN = 12  # pictures


class Twins(NamedTuple):
    """A group number for each image, int64 [N]; and which images were in a chain that was cut, bool [N]."""

    groups: np.ndarray
    cut: np.ndarray


def connected(pairs: np.ndarray, count: int) -> np.ndarray:
    """int64 [count]: a number for each node, shared by all that `pairs` [P, 2] connect."""
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def same_number(values: np.ndarray) -> np.ndarray:
    """[N, 2]: each position paired with the first one that has its value."""
    _, first, same = np.unique(values, return_index=True, return_inverse=True)
    return np.column_stack((np.arange(len(values)), first[same]))


def group_twins(links: Links, labels: np.ndarray, named: np.ndarray) -> Twins:
    """The twins among N pictures with `labels` [N]. `named` [N] numbers the user's groups from 0; none is ever cut."""
    count = len(labels)
    first, second = links.pairs.T
    bridges = named[first] != named[second]
    has_mates = _sizes(named) > 1
    holds = (labels[first] == labels[second]) | (links.likeness > ACROSS_LABELS)
    holds &= ~(bridges & has_mates[first] & has_mates[second]) | (links.likeness > ACROSS_GROUPS)

    uncut = twins = connected(links.pairs[holds], count)
    for least in (*STRICTER, np.inf):
        joined = connected(named[links.pairs[holds]], count)[named]
        added = _outside_largest(joined, named)
        if least in STRICTER:
            long_chain = _too_large(twins, labels, counted=np.ones(count, bool))
            long_bridge = _too_large(joined, labels, counted=added)
        else:  # next to identical pictures are parted only if they would make up half of the data
            long_chain = _sizes(twins) > max(count / 2, NEVER_A_CHAIN)
            long_bridge = np.bincount(joined, added)[joined] > max(count / 2, NEVER_A_CHAIN)
        doubtful = long_chain[first] | (long_bridge[first] & bridges)
        holds &= ~doubtful | (links.likeness > least)
        twins = connected(links.pairs[holds], count)
    return Twins(twins, cut=_sizes(twins) < _sizes(uncut))


def _sizes(groups: np.ndarray) -> np.ndarray:
    """[N]: the size of each picture's group."""
    return np.bincount(groups)[groups]


def _outside_largest(joined: np.ndarray, named: np.ndarray) -> np.ndarray:
    """bool [N]: the pictures that twins add to the largest named group in each joined one."""
    largest_first = np.lexsort((named, -_sizes(named)))
    numbers, position = np.unique(joined[largest_first], return_index=True)
    largest = named[largest_first[position]]
    return named != largest[np.searchsorted(numbers, joined)]


def _too_large(groups: np.ndarray, labels: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """bool [N]: groups whose `counted` pictures are over half of a class, or over 100 and 5% of the data."""
    _, cell = np.unique(groups * (labels.max() + 1) + labels, return_inverse=True)  # one class within one group
    swallows_class = np.bincount(cell, counted)[cell] > np.maximum(_sizes(labels) / 2, NEVER_A_CHAIN)
    swallows_data = np.bincount(groups, counted)[groups] > max(100, len(groups) / 20)
    return np.isin(groups, groups[swallows_class]) | swallows_data
