"""Archives within archives, an archive per class, and a folder within an archive."""

import gzip
import lzma
import zipfile

import pytest
from support.sources import Converted, lines, photos_named, put, small, tar_of, zip_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
CLASSES = ["n02", "n00", "n01"] * 2
PACKINGS = {
    ".tar": tar_of,
    ".tar.gz": lambda files: gzip.compress(tar_of(files)),
    ".tar.xz": lambda files: lzma.compress(tar_of(files)),
    ".zip": zip_of,
    ".ZIP": lambda files: zip_of(files, zipfile.ZIP_STORED),
}


def class_archives(suffix=".tar", folder="", name=lambda kind, i: f"{kind}_{i}.JPEG"):
    return {
        f"{folder}{kind}{suffix}": PACKINGS[suffix](
            {name(kind, i): small(i) for i in range(6) if CLASSES[i] == kind}
        )
        for kind in CLASSES[:3]
    }


@pytest.mark.parametrize("inner", PACKINGS)
@pytest.mark.parametrize("outer", [*PACKINGS, "folder"])
def test_an_archive_per_class(outer, inner):
    archives = class_archives(inner, "whole/")
    put(archives if outer == "folder" else {"whole": PACKINGS[outer](archives)})
    got = Converted("whole", parts=2)
    assert (got.classes, got.labels[:3], got.warnings) == (CLASSES, [2, 0, 1], "")


def test_three_levels_with_a_picture_beside_the_classes():
    inner = zip_of(class_archives(".tar.gz") | {"cover.jpg": small(9)})
    put({"a.tgz": PACKINGS[".tar.gz"]({"download/all.zip": inner, "README": b"text"})})
    got = Converted("a.tgz", classes="sorted")
    assert got.classes == CLASSES
    assert "cover.jpg" in got.warnings


def test_archives_whose_names_alone_say_the_class():
    put(class_archives(folder="a/", name=lambda kind, i: f"{i // 3}.jpg"))
    got = Converted("a")
    assert got.classes == CLASSES


@pytest.mark.parametrize("pattern", ["{:03}", "shard-{}", "s{}", "images_{}", "train{}"])
def test_shards_are_no_classes(pattern):
    shards = {f"{pattern.format(i)}.tar": tar_of({f"k{i}.jpg": small(i)}) for i in range(3)}
    put(shards | {"all.zip": zip_of(shards)})
    for source in "*.tar", "all.zip":
        assert Converted(source).labels == [None] * 3
        assert Converted(source, label_key="folder").labels == [0, 1, 2]


def test_inner_archives_with_class_folders_or_label_members_keep_those():
    photos = photos_named(f"{kind}/{i}.jpg" for i, kind in enumerate(CLASSES))
    halves = [dict(list(photos.items())[i::2]) for i in range(2)]
    shards = [{"0.jpg": small(i), "0.cls": b"%d" % (7 - i)} for i in range(2)]
    for name, contents in ("folders.tar", halves), ("shards.tar", shards):
        put({name: tar_of({f"{'xy'[i]}.tar": tar_of(files) for i, files in enumerate(contents)})})
    assert Converted("folders.tar").classes == CLASSES
    assert Converted("shards.tar").labels == [7, 6]


@pytest.mark.parametrize("backup", [zip_of({"a.jpg": small(9)}), b"damaged"])
def test_an_archive_among_the_images_is_not_opened(backup):
    photos = photos_named(f"{kind}/{i}.jpg" for i, kind in enumerate(CLASSES))
    put({"a.tar": tar_of(photos | {"n00/old.zip": backup})})
    got = Converted("a.tar")
    assert got.classes == CLASSES
    assert got.report.passed_over == {"not images": 1}


def test_a_cut_inner_archive_is_named_and_never_skipped():
    archives = class_archives()
    put({"a.tar": tar_of(archives | {"n01.tar": archives["n01.tar"][:1200]})})
    with pytest.raises(ofpipe.DataError, match=r"a.tar/n01.tar: truncated"):
        Converted("a.tar", skip_bad=True)


def test_a_damaged_member_of_an_inner_zip_is_a_bad_image():
    archives = class_archives(".ZIP")
    archives["n01.ZIP"] = archives["n01.ZIP"].replace(b"JFIF", b"JFIX", 1)
    put({"a.tgz": PACKINGS[".tar.gz"](archives)})
    report = Converted("a.tgz", skip_bad=True).report
    assert report.images == 5
    assert "a.tgz/n01.ZIP, n01_2.JPEG: corrupt: Bad CRC" in str(report.skipped[0])


def test_an_inner_archive_may_be_larger_than_a_member_but_not_too_deep(monkeypatch):
    monkeypatch.setattr(ofpipe.limits, "max_archive_member_bytes", 5000)
    content = tar_of(class_archives())
    put({"a.tar": content})
    assert Converted("a.tar").classes == CLASSES
    for _ in range(5):
        content = tar_of({"a.tar": content})
    put({"a.tar": content})
    with pytest.raises(ofpipe.DataError, match="within more than 4 archives"):
        Converted("a.tar")


def test_root_chooses_a_folder_or_an_inner_archive():
    train = photos_named(f"{i}.jpg" for i in range(3))
    test = {"0.jpg": small(7)}
    both = {f"d/train/{n}": data for n, data in train.items()} | {"d/test/0.jpg": small(7)}
    put(
        {
            "a.zip": zip_of(both),
            "b.zip": zip_of({"train.zip": zip_of(train), "test.zip": zip_of(test)}),
        }
    )
    put({"labels.csv": lines("id,label", "2,5", "1,6", "0,7")})
    for source in "a.zip", "b.zip":
        with pytest.raises(ofpipe.DataError, match="both .* `root=`"):
            Converted(source, labels="labels.csv")
        assert Converted(source, labels="labels.csv", root="train").labels == [7, 6, 5]
    with pytest.raises(ValueError, match="one folder in the archive, such as d/test/, d/train/"):
        Converted("a.zip", root="val")
