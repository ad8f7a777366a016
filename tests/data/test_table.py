"""Tables of labels, as people publish them."""

from pathlib import Path

import pytest
from PIL import Image
from product import write_images

from tailfocus.data.folder import folder
from tailfocus.data.split import Splitter
from tailfocus.data.table import table
from tailfocus.errors import BadInput

SHAPE = (8, 8, 3)
CLEAN = "path,label,split\nx/1.png,007,train\nx/é 2.png,NA,val\nx/3.png,None,test\n"


def write(*paths):
    for number, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(path)


@pytest.fixture(autouse=True)
def _images(_own_folder_and_device):
    write("x/1.png", "x/é 2.png", "x/3.png")


def load(text, **settings):
    Path("t.csv").write_bytes(text.encode())
    return table("t.csv", SHAPE, **settings)


def entries(text, **settings):
    data = load(text, **settings)
    return sorted(
        (name, data.classes[label], split)
        for split, part in data.sets.items()
        for name, label in zip(part.names, part.labels, strict=True)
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
        CLEAN.replace(".png", ""),
        CLEAN.replace("x/", ""),
        CLEAN.replace("x/", "").replace(".png", ""),
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(text):
    assert entries(text) == [("x/1.png", "007", "train"), ("x/3.png", "None", "test"), ("x/é 2.png", "NA", "val")]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("id,file,dx\n9,x/1.png,a\n8,x/3.png,b\n", {"path_column": "File", "label_column": "dx"}),
        ("x/1.png,a\nx/3.png,b\n", {"path_column": 0, "label_column": 1}),
        ("  a     1\n  b     3  \n", {"path_column": 1, "label_column": 0, "image_dir": "x"}),
        ("1.png\ta\t0\n3.png\tb\t0\n", {"path_column": 0, "label_column": 1}),
        ("path,a,b,blurred\nx/1.png,1,0,1\nx/3.png,,1.0,1\n", {"label_column": ["a", "b"]}),
        ("path,b,a,age\nx/1.png,0.0,1.000e+00,31\nx/3.png,True,False,1\n", {}),
        ("path,label\nx/1.png,a\nx/3.png,b\nx/4.jpg,b\n", {"include": "*.PNG"}),
        ("path,label\nx/1.png,a\nx/3.png,b\nx/missing.png,skip\n", {"drop_classes": ["skip"]}),
    ],
)
def test_other_layouts(text, settings):
    assert entries(text, **settings) == [("x/1.png", "a", "train"), ("x/3.png", "b", "train")]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("file,class\nx/1.png,x\n", {}, "data.path_column"),
        ("path,class\nx/1.png,x\n", {}, "data.label_column"),
        ("path,label,label\nx/1.png,x,y\n", {}, "two columns"),
        (CLEAN + "x/4.png,,train\n", {}, "line 5: no label"),
        (CLEAN + "x/4.png,a,dev\n", {}, "line 5.*'dev'"),
        (CLEAN + "x/4.png,cat, black,train\n", {}, "line 5: more cells"),
        (CLEAN + "x/1,other,train\n", {}, "line 5.*another label"),
        ('path,label\nx/1.png,"x\nx/3.png,y\n', {}, "stray quote"),
        ("path,a,b\nx/1.png,1,1\n", {}, r"data.label_column=\[a,b,c\]"),
        ("path,a,b\nx/1.png,1,1\n", {"label_column": ["a", "b"]}, "line 2: 2 of the one-hot"),
        ("path,a,b\nx/1.png,0.7,0.3\n", {"label_column": ["a", "b"]}, "line 2.*'0.7'"),
        ("x/1.png,a\n", {"path_column": 0}, "must be numbers"),
        ("x/1.png,a\n", {"path_column": 0, "label_column": 2}, "no column 2"),
        ("x/1.png a\nx/3.png b c\n", {"path_column": 0, "label_column": 1}, "line 2: more cells"),
        (CLEAN, {"group_column": "patient"}, "data.group_column to one of path, label, split"),
        (CLEAN, {"image_dir": "y"}, "no folder y"),
        ("path,label\n" + "".join(f"no{n},a\n" for n in range(30)), {}, "data.image_dir.*no9, and 20 more$"),
        ("path,label\n", {}, "no labelled images"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, settings, message):
    with pytest.raises(BadInput, match=message):
        load(text, **settings)


def test_an_id_that_fits_two_files_needs_a_setting():
    write("x/1.jpg", "masks/1.png")
    with pytest.raises(BadInput, match=r"data\.image_dir.*data\.include"):
        load("path,label\n1,a\n")
    assert entries("path,label\n1,a\n", image_dir="x", include="*.png") == [("x/1.png", "a", "train")]


def test_a_missing_file_is_not_replaced_by_a_namesake():
    write("x/old/4.png")
    with pytest.raises(BadInput, match=r"x/4\.png: No such file"):
        load("path,label\n1.png,a\n4.png,a\n", image_dir="x")


def test_a_table_that_cannot_be_read_says_why():
    Path("t.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(BadInput, match="CSV UTF-8"):
        table("t.csv", SHAPE)
    with pytest.raises(BadInput, match=r"cannot read absent\.csv"):
        table("absent.csv", SHAPE)


def test_a_table_gives_the_same_split_as_its_folder():
    write_images(Path("images"), {"a": 9, "b": 6})
    listed = load("path,label\n" + "".join(f"{file},{file.parent.name}\n" for file in Path("images").glob("*/*")))
    assert Splitter()(listed).fingerprint() == Splitter()(folder("images", SHAPE)).fingerprint()


@pytest.fixture
def patients():
    rows = [(f"img/p{n // 4}_{n}.png", "abc"[n // 4 % 3], n // 4 % 3, n // 4, n, n % 5) for n in range(60)]
    write(*(row[0] for row in rows))
    return "path,label,class_id,PatientID,image_id,age\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_only_a_column_that_looks_like_a_group_gets_a_hint(patients):
    (hint,) = load(patients).notes
    assert "data.group_column=PatientID" in hint
    assert not load(patients, group_column="PatientID").notes


@pytest.mark.parametrize(("column", "pattern"), [("patientid", None), (None, r"^img/(p\d+)_")])
def test_no_patient_is_in_two_folds(patients, column, pattern):
    pool = Splitter(folds=5, test_fraction=0, group_pattern=pattern)(load(patients, group_column=column)).sets["train"]
    assert len({(name.split("_")[0], fold) for name, fold in zip(pool.names, pool.folds, strict=True)}) == 15


def test_a_pattern_must_match_every_path(patients):
    with pytest.raises(BadInput, match="doesn't match 56 of 60"):
        Splitter(group_pattern="(p1)_")(load(patients))
    data = Splitter(group_pattern="(p1)_|$", test_fraction=0, val_fraction=0)(load(patients))
    assert len(set(data.sets["train"].groups)) == 57


@pytest.mark.parametrize(("ids", "groups"), [(("7", "7.0", "8"), 2), (("P1", "p1", "p2"), 2), (("n/a", "n/a", "7"), 3)])
def test_a_group_is_one_however_it_is_spelt_and_a_gap_is_none(ids, groups):
    rows = [f"{path},a,{each}\n" for path, each in zip(("1", "é 2", "3"), ids, strict=True)]
    data = load("path,label,patient\n" + "".join(rows), group_column="patient", image_dir="x")
    assert len(set(data.sets["train"].groups)) == groups
    assert bool(data.notes) == ("n/a" in ids)
