"""Images, folders, tables and arrays, as people keep them."""

import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from product import write_images
from torchvision.datasets import ImageFolder

from tailfocus.data import cache, images
from tailfocus.data.arrays import arrays
from tailfocus.data.files import Entry, load_files
from tailfocus.data.folder import folder
from tailfocus.data.images import decode, decode_all
from tailfocus.data.split import warn_of_weak_splits
from tailfocus.data.table import read_entries, table

SHAPE = (8, 8, 3)
ORANGE = Image.new("RGB", (20, 12), (200, 100, 50))


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        *((f"a.{suffix}", ORANGE, (200, 100, 50)) for suffix in ("JPG", "png", "WebP", "bmp", "TIFF")),
        ("grey.png", Image.new("L", (9, 9), 77), (77,) * 3),
        ("palette.png", ORANGE.quantize(), (200, 100, 50)),
        ("cmyk.jpg", ORANGE.convert("CMYK"), (200, 100, 50)),
        ("opaque.png", ORANGE.convert("RGBA"), (200, 100, 50)),
        ("clear.png", Image.new("RGBA", (9, 9), (1, 2, 3, 0)), (255,) * 3),
        ("half.png", Image.new("LA", (9, 9), (0, 128)), (127,) * 3),
        ("bits.png", Image.new("1", (9, 9), 1), (255,) * 3),
        *((f"deep.{suffix}", Image.new("I;16", (9, 9), 100 * 257), (100,) * 3) for suffix in ("png", "tif")),
        ("big-endian.tif", Image.frombytes("I;16B", (9, 9), b"\x64\x00" * 81), (100,) * 3),
        ("float.tif", Image.new("F", (9, 9), 0.2), (51,) * 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_image_keeps_its_colour(name, image, colour):
    image.save(name)
    np.testing.assert_allclose(decode(name, SHAPE), np.broadcast_to(colour, SHAPE), atol=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_rotation_is_applied(suffix):
    upright, exif = Image.linear_gradient("L").resize((64, 128)), Image.Exif()
    exif[0x0112] = 6
    upright.save("upright.png")
    upright.transpose(Image.Transpose.ROTATE_90).save(f"turned.{suffix}", exif=exif)
    np.testing.assert_allclose(decode(f"turned.{suffix}", SHAPE), decode("upright.png", SHAPE), atol=6)


@pytest.mark.parametrize("side", [14_200, 30_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_over_200_megapixels_is_refused_from_the_header(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    assert "over 200 megapixels" in next(decode_all(["huge.png"], SHAPE))


def test_too_many_classes_are_refused_before_any_file_is_read():
    with pytest.raises(ValueError, match="10,001 classes"):
        load_files([Entry("absent.png", str(index), "train") for index in range(10_001)], "root", SHAPE, False)


def test_a_folder_has_torchvisions_classes_and_one_list_for_all_splits(tmp_path):
    write_images(tmp_path / "Train", {"a b": 2, "B": 3, "é": 1, "10": 1, "007": 1})
    write_images(tmp_path / "VALID", {"B": 1}, seed=1)
    write_images(tmp_path / "test", {"a b": 1, "e\u0301": 2}, seed=2)
    data, theirs = folder(str(tmp_path), SHAPE), ImageFolder(tmp_path / "Train")
    assert (data.classes, data.sets["train"].labels.tolist()) == (theirs.classes, theirs.targets)
    assert (data.counts("val"), data.counts("test")) == ([0, 0, 1, 0, 0], [0, 0, 0, 1, 2])


def test_clutter_is_ignored_and_nested_folders_count(tmp_path):
    write_images(
        tmp_path, {"train": 2, "car": 2, "car/2021/may": 1, ".ipynb_checkpoints": 1, "__MACOSX": 1, "car/.old": 1}
    )
    for name in ("._0.png", "Thumbs.db", "notes.txt"):
        (tmp_path / "car" / name).write_text("no image")
    (tmp_path / "car/loop").symlink_to(tmp_path / "car")
    data = folder(str(tmp_path), SHAPE)
    assert (data.classes, data.counts()) == (["car", "train"], [3, 2])


def test_half_a_jpeg_is_named_and_skipped_only_on_request(tmp_path, capsys):
    write_images(tmp_path, {"a": 2, "b": 2})
    broken = tmp_path / "b/1.jpg"
    broken.write_bytes(broken.read_bytes()[:-60])
    for _ in range(2):  # the second time from the cache
        with pytest.raises(ValueError, match=str(broken)):
            folder(str(tmp_path), SHAPE)
    assert folder(str(tmp_path), SHAPE, skip_unreadable=True).counts() == [2, 1]
    assert str(broken) in capsys.readouterr().err


def test_an_image_in_two_splits_is_reported(tmp_path, capsys):
    write_images(tmp_path / "train", {"a": 5, "b": 5})
    write_images(tmp_path / "test", {"a": 1}, seed=1)
    shutil.copy(tmp_path / "train/a/2.png", tmp_path / "test/a/copy.png")
    warn_of_weak_splits(folder(str(tmp_path), SHAPE))
    assert f"(1): {tmp_path}/test/a/copy.png = {tmp_path}/train/a/2.png" in capsys.readouterr().err


def test_the_cache_decodes_only_what_is_new_or_changed(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(images, "decode", lambda path, shape: decoded.append(Path(path).name) or decode(path, shape))
    write_images(tmp_path, {"a": 3, "b": 2})

    def load():
        decoded.clear()
        part = folder(str(tmp_path), SHAPE).sets["train"]
        assert isinstance(part.store, np.memmap)
        np.testing.assert_array_equal(part.images(), [decode(name, SHAPE) for name in part.names])
        return len(part), sorted(decoded)

    assert len(load()[1]) == 5
    assert load() == (5, [])
    ORANGE.save(tmp_path / "b/new.png")
    ORANGE.save(tmp_path / "a/2.png")
    assert load() == (6, ["2.png", "new.png"])
    (tmp_path / "a/0.png").unlink()
    assert load() == (5, [])


def test_an_interrupted_cache_leaves_nothing_behind(tmp_path, monkeypatch):
    write_images(tmp_path / "images", {"a": 3, "b": 2})
    monkeypatch.setenv("TAILFOCUS_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setattr(cache, "digest", lambda image: exit(143))
        with pytest.raises(SystemExit):
            folder("images", SHAPE)
    assert [name for name in os.listdir("cache") if not name.endswith(".lock")] == []
    assert folder("images", SHAPE).counts() == [3, 2]


CLEAN = "path,label,split\nx/1.png,007,train\nx/é 2.png,NA,val\nx/3.png,None,test\n"


def entries(text, **columns):
    Path("t.csv").write_bytes(text.encode())
    return read_entries(
        Path("t.csv"), **{"path_column": "path", "label_column": "label", "split_column": None} | columns
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,\n\n"),
        "My photos, May\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path,label,split", "Path,LABEL,Split"),
        CLEAN.replace("x/", ".\\x\\"),
        CLEAN.replace(",val", ",Validation").replace(",NA", ', "NA"'),
        CLEAN + CLEAN,
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(text):
    assert entries(text) == [("x/1.png", "007", "train"), ("x/3.png", "None", "test"), ("x/é 2.png", "NA", "val")]


def test_columns_can_be_named():
    found = entries("id,file,dx,fold\n1,a.png,mel,test\n", path_column="File", label_column="dx", split_column="fold")
    assert found == [("a.png", "mel", "test")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,class\na.png,x\n", "data.path_column"),
        ("path,label,label\na.png,x,y\n", "two columns"),
        (CLEAN + "x/4.png,,train\n", "line 5: no label"),
        (CLEAN + "x/4.png,a,dev\n", "line 5.*'dev'"),
        (CLEAN + "x/4.png,cat, black,train\n", "line 5: more cells"),
        (CLEAN + "x/1.png,other,train\n", "line 5.*another label"),
        ('path,label\na.png,"x\nb.png,y\n', "stray quote"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        entries(text)


def test_a_table_in_another_encoding_says_how_to_save_it():
    Path("t.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(ValueError, match="CSV UTF-8"):
        table("t.csv", SHAPE)


def test_a_table_gives_the_same_data_as_its_folder(tmp_path):
    write_images(tmp_path / "images", {"a": 3, "b": 2})
    rows = [f"images/{file.parent.name},{file.name}" for file in tmp_path.glob("images/*/*")]
    (tmp_path / "t.csv").write_text("path,label\n" + "".join(f"{row.replace(',', '/')},{row[7]}\n" for row in rows))
    assert table(str(tmp_path / "t.csv"), SHAPE).fingerprint() == folder(str(tmp_path / "images"), SHAPE).fingerprint()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_train": np.zeros((2, 8, 8, 3))}, "uint8"),
        ({"x_train": np.zeros((2, 3, 8, 8), np.uint8)}, r"\[N, H, W, 1 or 3\]"),
        ({"y_train": np.array([0, -1])}, "label -1"),
        ({"y_train": np.array([0, 2]), "classes": ["a", "b"]}, "label 2"),
        ({"y_train": np.array([0.0, 1.0])}, "integer labels"),
        ({"x_test": np.zeros((2, 8, 8), np.uint8)}, "pairs"),
        ({"classes": np.array(["a", None])}, "plain arrays"),
    ],
)
def test_bad_arrays_name_the_cause(change, message):
    np.savez("a.npz", **{"x_train": np.zeros((2, 8, 8), np.uint8), "y_train": np.array([0, 1])} | change)
    with pytest.raises(ValueError, match=message):
        arrays("a.npz")


def test_equal_pixels_have_one_digest_whatever_their_layout_in_memory():
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    np.savez("a.npz", x_train=pixels, y_train=[0, 1], x_test=np.asfortranarray(pixels), y_test=[0, 1])
    sets = arrays("a.npz").sets
    assert sets["train"].digests.tolist() == sets["test"].digests.tolist()
