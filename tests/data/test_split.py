from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailfocus.data.sets import ImageSet, Splits
from tailfocus.data.split import Splitter
from tailfocus.errors import BadInput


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


def test_a_tiny_class_is_flagged():
    data = Splitter()(source([50, 10, 2]))
    assert [data.counts(split) for split in ("train", "val", "test")] == [[35, 7, 1], [5, 1, 0], [10, 2, 1]]
    assert "class 'c2'" in data.notes[0]


def test_an_empty_class_is_named():
    with pytest.raises(BadInput, match="'c2'"):
        Splitter()(source([100, 10, 0]))


def grouped(labels, groups=None, seed=0):
    """A source that is split by content."""
    rows = np.arange(len(labels))
    digests = np.random.default_rng(seed).integers(2**63, size=len(rows)).astype(np.uint64)
    groups = None if groups is None else np.array(groups)
    pool = ImageSet(np.zeros((len(rows), 1, 1, 1), np.uint8), rows, np.array(labels), digests, rows, groups)
    return Splits([f"c{c}" for c in range(max(labels) + 1)], {"train": pool}, stable=True)


def places(data):
    """Each image's split and fold, by name."""
    found = {}
    for split, part in data.sets.items():
        folds = [None] * len(part) if part.folds is None else part.folds.tolist()
        found |= {name: (split, fold) for name, fold in zip(part.names.tolist(), folds, strict=True)}
    return found


@st.composite
def labels_and_groups(draw):
    """Class 0 has eight single images, so that there is always something to deal. The rest is arbitrary."""
    cells = draw(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 12), st.integers(1, 15)), min_size=1))
    rows = [(0, 100 + index) for index in range(8)]
    rows += [(label, group) for label, group, count in cells for _ in range(count)]
    labels, groups = np.array(rows).T
    return np.unique(labels, return_inverse=True)[1], groups


@given(labels_and_groups(), st.sampled_from([None, 2, 5]), st.sampled_from([0, 0.2]), st.integers(0, 9))
def test_groups_stay_whole_and_every_class_trains(case, folds, test_fraction, seed):
    labels, groups = case
    data = Splitter(folds=folds, test_fraction=test_fraction, seed=seed)(grouped(labels, groups))
    where = places(data)
    assert sorted(where) == list(range(len(labels)))
    assert len({(groups[name], place) for name, place in where.items()}) == len(set(groups))
    assert ("test" in data.sets, "val" in data.sets) == (test_fraction > 0, not folds)
    assert min(data.counts()) >= 1
    assert not any(data.leaked(split).any() for split in data.sets if split != "train")
    if folds:
        pool = data.sets["train"]
        assert set(pool.folds) == set(range(folds))
        for label, name in enumerate(data.classes):
            in_one_fold = len(set(pool.folds[pool.labels == label])) == 1
            assert in_one_fold == any(repr(name) in note for note in data.notes if "in one fold" in note)
            if folds == 5:  # two folds can't always part every class, when groups span classes
                assert in_one_fold == (len(set(groups[labels == label])) == 1)


@given(st.lists(st.integers(10, 200), min_size=2, max_size=5), st.integers(0, 9))
def test_single_images_are_dealt_to_within_one(sizes, seed):
    whole = grouped(np.repeat(np.arange(len(sizes)), sizes))
    data = Splitter(seed=seed)(whole)
    for split, share in {"test": 0.2, "val": 0.1}.items():
        np.testing.assert_allclose(data.counts(split), share * np.array(sizes), atol=1)
    folded = Splitter(seed=seed, folds=4)(whole)
    pool = folded.sets["train"]
    for fold in range(4):
        np.testing.assert_allclose(np.bincount(pool.labels[pool.folds == fold]), np.divide(folded.counts(), 4), atol=1)
    assert folded.sets["test"].names.tolist() == data.sets["test"].names.tolist()


def test_groups_that_span_classes_are_stratified_too():
    random = np.random.default_rng(0)
    labels = random.choice(4, 2000, p=[0.7, 0.2, 0.07, 0.03])
    groups = random.geometric(0.03, 2000)
    pool = Splitter(folds=5, test_fraction=0)(grouped(labels, groups)).sets["train"]
    shares = np.array([np.bincount(pool.labels[pool.folds == fold]) for fold in range(5)]) / np.bincount(labels)
    assert shares.min() > 0.08
    assert shares.max() < 0.32


@pytest.mark.parametrize("folds", [None, 5])
@pytest.mark.parametrize("group_size", [1, 3])
def test_a_few_more_files_move_next_to_none_of_the_others(folds, group_size):
    labels = np.repeat(np.arange(4), [300, 180, 90, 30])
    whole = grouped(labels, np.arange(600) // group_size)
    after = places(Splitter(folds=folds)(whole))
    moved = []
    for seed in range(10):
        fewer = whole.sets["train"][np.random.default_rng(seed).permutation(600)[3:]]
        before = places(Splitter(folds=folds)(replace(whole, sets={"train": fewer})))
        moved.append(sum(after[name] != place for name, place in before.items()))
    assert np.mean(moved) < 0.02 * 600


def test_the_seed_chooses_the_split():
    whole = grouped([0, 1] * 100)
    first, second = (set(Splitter(seed=seed)(whole).sets["test"].names) for seed in (0, 1))
    assert len(first & second) < len(first) / 2


def test_a_split_by_content_is_cut_to_the_same_long_tail():
    assert Splitter(10)(grouped([0, 1, 2] * 100)).counts() == [70, 31, 10]


@pytest.mark.parametrize("make", [lambda sizes: grouped(np.repeat(range(3), sizes)), source])
def test_classes_with_fewer_groups_than_folds_are_named(make):
    data = Splitter(folds=5)(make([40, 2, 1]))
    pool = data.sets["train"]
    assert data.counts() == [32, 2, 1]
    assert len(set(pool.folds[pool.labels == 1])) == 2
    assert any("each of the 5 folds: class 'c1'" in note for note in data.notes)
    assert any("one fold" in note and "'c2'" in note for note in data.notes)


def test_an_own_validation_split_joins_the_pool_and_an_own_test_split_stays():
    def part(first, groups):
        images = np.arange(first, first + len(groups), dtype=np.uint8).reshape(-1, 1, 1)
        return ImageSet.of(images, np.arange(len(groups)) % 2, f"from{first}", groups)

    sets = {"train": part(0, range(8)), "val": part(8, [0, 20]), "test": part(10, [30, 1, 20])}
    single = Splitter()(Splits(["a", "b"], sets))
    assert (single.leaked("val").tolist(), single.leaked("test").tolist()) == ([True, False], [False, True, False])
    assert any("test split has 1 of 3" in note and "from10[1]" in note for note in single.notes)

    folded = Splitter(folds=2)(Splits(["a", "b"], sets))
    pool = folded.sets["train"]
    assert (set(folded.sets), pool.images().ravel().tolist()) == ({"train", "test"}, list(range(10)))
    assert pool.folds[0] == pool.folds[8]
    assert folded.leaked("test").tolist() == [False, True, True]


def test_dropped_classes_are_gone_and_the_others_numbered_anew():
    data = Splitter(drop_classes=["c1"], val_fraction=0, test_fraction=0)(source([6, 7, 8]))
    assert (data.classes, data.counts()) == (["c0", "c2"], [6, 8])
    assert "leaves out 7 images" in data.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop_classes": ["c9"]}, "c9, but the classes are c0, c1"),
        ({"drop_classes": "c1"}, r"drop_classes=\[c1\]"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 9}, "there are 8"),
        ({"group_pattern": "("}, "not a regular expression"),
        ({"group_pattern": "p."}, "parentheses"),
        ({"group_pattern": "(p.)"}, "this source has none"),
    ],
)
def test_a_setting_that_cannot_be_obeyed_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        Splitter(**settings)(source([5, 5]))
