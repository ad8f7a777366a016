import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailfocus.data.sets import ImageSet, Splits
from tailfocus.data.split import Splitter, warn_of_weak_splits


def source(sizes, with_test=False):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = np.arange(len(labels))
    pool = ImageSet(np.zeros((len(rows), 1, 1, 1), np.uint8), rows, labels, rows.astype(np.uint64), rows)
    return Splits([f"c{c}" for c in range(len(sizes))], {"train": pool} | ({"test": pool[:1]} if with_test else {}))


@pytest.mark.parametrize(
    ("sizes", "totals"), [([5000] * 10, [12_406, 13_996, 20_431]), ([500] * 100, [10_847, 12_608, 19_573])]
)
def test_totals_are_the_published_ones(sizes, totals):
    assert [sum(Splitter(ratio).limits(sizes)) for ratio in (100, 50, 10)] == totals


def test_step_profile():
    assert Splitter(100, "step").limits([5000] * 10) == [5000] * 5 + [50] * 5


def test_validation_is_balanced_and_costs_only_the_head_class():
    whole = source([5000] * 10, with_test=True)
    plain, held = Splitter(100, val_fraction=0)(whole), Splitter(100, val_fraction=0.02)(whole)
    assert plain.counts() == [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]
    assert plain.sets["train"].names[:5].tolist() == [398, 3833, 4836, 4572, 636]
    assert "val" not in plain.sets
    assert held.counts("val") == [100] * 10
    assert held.counts() == [4900, *plain.counts()[1:]]
    assert set(held.sets["train"].names) < set(plain.sets["train"].names)


def test_classes_are_ranked_by_size_then_index():
    assert Splitter(4).limits([10, 40, 40]) == [10, 40, 20]


@given(
    st.lists(st.integers(2, 60), min_size=2, max_size=6), st.floats(0, 0.5), st.floats(0.01, 0.49), st.integers(0, 9)
)
def test_a_split_is_a_partition_that_trains_every_class(sizes, val, test, seed):
    data = Splitter(None, val_fraction=val, test_fraction=test, seed=seed)(source(sizes))
    assert sorted(np.concatenate([part.names for part in data.sets.values()])) == list(range(sum(sizes)))
    assert min(data.counts()) >= 1


def test_a_tiny_class_is_flagged(capsys):
    data = Splitter()(source([50, 10, 2]))
    warn_of_weak_splits(data)
    assert [data.counts(split) for split in ("train", "val", "test")] == [[35, 7, 1], [5, 1, 0], [10, 2, 1]]
    assert "class 'c2'" in capsys.readouterr().err


def test_an_empty_class_is_named():
    with pytest.raises(ValueError, match="'c2'"):
        Splitter()(source([100, 10, 0]))
