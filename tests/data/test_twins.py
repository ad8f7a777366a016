"""Twins, on pictures whose origin is known."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from tailfocus.data import neighbours, twins
from tailfocus.data.chains import group_twins
from tailfocus.data.folder import folder
from tailfocus.data.likeness import Links
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.data.split import Splitter
from tailfocus.data.twins import find_twins, twin_groups, twins_among

SHAPE = (16, 16, 3)


def scenes(count, seed=0, side=64):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(count, side, side)), (0, 2, 2))
    return (120 + 35 * smooth / smooth.std()).clip(0, 255)


def shots(pictures, each):
    """Every picture again and again, at another exposure, a little shifted, and with noise."""
    random = np.random.default_rng(1)
    images = []
    for picture in np.repeat(pictures, each, axis=0):
        top, left = random.integers(2, size=2)
        images.append(picture[top : top + 62, left : left + 62] * random.uniform(0.5, 1.2))
    return (images + random.normal(0, 2, np.shape(images))).clip(0, 255).astype(np.uint8)


def found(images, labels):
    return find_twins([ImageSet.of(np.asarray(images).astype(np.uint8), labels)])


def same_partition(one, other):
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


def save(images, paths):
    for image, path in zip(images, map(Path, paths), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


@pytest.mark.parametrize(("pictures", "each"), [(1, 1), (2, 1), (4, 3), (10, 4), (10, 20), (150, 4), (300, 1)])
def test_shots_of_one_picture_are_found_in_sets_of_any_size(pictures, each):
    origin = np.arange(pictures * each) // each
    assert same_partition(found(shots(scenes(pictures), each), origin % 2).groups, origin)


def test_simple_pictures_are_twins_by_their_pixels():
    random = np.random.default_rng(0)
    bands = random.integers(20, 235, (40, 3, 1, 3)).repeat(6, 1).repeat(18, 2)
    origin = np.arange(200) // 5
    groups = found(bands[origin] + random.integers(-5, 6, (200, 18, 18, 3)), origin % 2).groups
    assert len(set(zip(origin, groups, strict=True))) == 40
    assert len(set(groups)) >= 25


@pytest.mark.parametrize("marked", [8, 30])
def test_what_a_class_has_in_common_does_not_make_twins(marked):
    images = np.random.default_rng(0).integers(80, 150, (120, 24, 24))
    images[:marked, 4:9, 15:20] += 60
    assert len(set(found(images, (np.arange(120) < marked).astype(int)).groups)) == 120


def test_flat_pictures_of_different_colours_are_no_twins():
    assert len(set(found(np.arange(0, 250, 10).repeat(64).reshape(25, 8, 8), [0] * 25).groups)) == 25


def test_noise_copied_four_times_never_crosses_a_split():
    noise = np.random.default_rng(0).integers(256, size=(40, 12, 12, 3), dtype=np.uint8)
    save(noise.repeat(4, 0), [f"data/{n // 4 % 2}/{n // 4}_{n}.png" for n in range(160)])

    def originals(part):
        return {name.split("_")[0] for name in part.names}

    data = Splitter(twins=True)(folder("data", SHAPE))
    assert [len(originals(data.sets[split])) for split in ("train", "val", "test")] == [28, 4, 8]
    leaky = Splitter(twins=False)(folder("data", SHAPE))
    assert originals(leaky.sets["test"]) & originals(leaky.sets["train"])
    assert "Identical images in test and train" in " ".join(leaky.notes)
    assert "other folds" in " ".join(Splitter(folds=2)(folder("data", SHAPE)).notes)


def test_twins_of_files_do_not_depend_on_the_size_and_are_cached(monkeypatch):
    save(shots(scenes(12), 3), [f"data/{n // 3 % 2}/{n // 3}_{n}.jpg" for n in range(36)])
    monkeypatch.setenv("TAILFOCUS_CACHE", "one")
    small = Splitter(twins=True)(folder("data", (8, 8, 1)))
    assert [len(group.members) for group in twin_groups(small)] == [3] * 12
    monkeypatch.setenv("TAILFOCUS_CACHE", "another")
    assert Splitter(twins=True)(folder("data", (48, 64, 3))).fingerprint() == small.fingerprint()
    monkeypatch.delattr(twins, "find_links")
    assert Splitter(twins=True)(folder("data", SHAPE)).fingerprint() == small.fingerprint()


def test_conflicts_and_twins_across_an_own_split_are_reported():
    images = shots(scenes(12), 2)
    save(images[:20:2], [f"data/train/{'ab'[n % 2]}/{n}.png" for n in range(10)])
    save(images[[1, 3, 21]], ["data/test/a/twin.png", "data/test/a/wrong.png", "data/test/b/new.png"])
    shutil.copy("data/train/a/4.png", "data/train/b/copy.png")
    data = Splitter(twins=True, val_fraction=0)(folder("data", SHAPE))
    assert data.leaked("test").tolist() == [True, True, False]
    conflicts = [{Path(each.name).stem for each in group.members} for group in twin_groups(data) if group.conflicting]
    assert sorted(map(sorted, conflicts)) == [["1", "wrong"], ["4", "copy"]]
    notes = " ".join(data.notes)
    assert "Identical images have conflicting labels (1): data/train/a/4.png is 'a'" in notes
    assert "test split has 2 of 3 images" in notes


def test_twins_of_another_set_are_found_across_files_and_arrays():
    images = shots(scenes(20), 2)
    save(images[:30:2], [f"data/a/{n}.png" for n in range(15)])
    new = ImageSet.of(images[1::2], [0] * 20)
    assert twins_among(new, folder("data", SHAPE).sets["train"]).tolist() == [True] * 15 + [False] * 5


def test_a_slow_pan_is_cut_into_pieces_but_a_users_group_never_is():
    panorama = scenes(1, side=200)[0].astype(np.uint8)
    frames = np.array([panorama[:64, left : left + 64] for left in range(120)])
    pool = ImageSet.of(np.concatenate([frames, scenes(60).astype(np.uint8)]), [0] * 150 + [1] * 30)
    data = Splitter(twins=True, folds=2, test_fraction=0)(Splits(["a", "b"], {"train": pool}))
    assert np.bincount(data.sets["train"].groups).max() <= 75
    assert "chains" in data.notes[0]

    named = replace(pool, groups=np.arange(180).clip(min=119))
    data = Splitter(twins=True, folds=2, test_fraction=0)(Splits(["a", "b"], {"train": named}))
    assert len(set(data.sets["train"].folds[:120])) == 1


def test_twins_join_the_users_groups_but_do_not_tie_them_all_together():
    named = np.arange(400) // 10
    bridges = np.array([(10 * group + 9, 10 * group + 10) for group in range(39)])
    likeness = np.where(np.arange(39) == 5, 0.99, 0.85)
    groups = group_twins(Links(bridges, likeness), np.arange(400) % 2, named).groups
    assert np.flatnonzero(np.bincount(groups)[groups] > 1).tolist() == [59, 60]
    few = group_twins(Links(bridges[:2], likeness[:2]), np.arange(400) % 2, named).groups
    assert len(set(few)) == 398


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@given(st.integers(1, 700), st.integers(0, 9))
def test_a_small_search_finds_what_all_pairs_do(count, seed):
    vectors = unit(np.random.default_rng(seed).normal(size=(count, 24)))
    expected = np.argwhere(np.triu(vectors @ vectors.T, 1) > 0.65)
    np.testing.assert_array_equal(neighbours.close_pairs(vectors, 0.65, cells_each=16), expected)


def test_a_large_search_finds_nearly_all_planted_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 0)
    first, other = np.random.default_rng(0).normal(size=(2, 1000, 256))
    pairs = neighbours.close_pairs(unit(np.concatenate([first, first + other])), 0.5, cells_each=16)  # cosine 0.71
    assert (pairs[:, 1] - pairs[:, 0] == 1000).all()
    assert len(pairs) > 980
