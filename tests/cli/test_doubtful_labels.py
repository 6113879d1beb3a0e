"""What may pass for labels in lists, files of labels and shards, and must not do so in silence."""

import pytest
from cli.helpers import Converted, lines, photos_named, put, small, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
PETS = ["cat", "dog", "dog"]


def convert_list(*rows, name="l.csv", folders=("pics",) * 4):
    put(photos_named(f"{folder}/{i}.jpg" for i, folder in enumerate(folders)))
    put({name: lines(*rows)})
    return Converted(name)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["file,name,breed", "0.jpg,Rex,pug", "1.jpg,Bo,pug"], "taken from the column 'name'"),
        (["0.jpg,cat", "1.jpg,cat", "0.jpg,dog"], "line 3, 0.jpg: it has another label in line 1"),
        (["id,photo_id,label", "0,2,a", "1,0,b", "2,1,a"], "'photo_id' names images too"),
        (["file,label", "0.jpg,rust", "1.jpg,scab", "2.jpg,scab spot"], "several tags"),
        (["file,label", "0.jpg,train", "1.jpg,test"], "look like splits or shards"),
        (["file,label", *(f"{i}.jpg,A dog runs on grass." for i in range(4))], "sentences"),
    ],
)
def test_a_doubtful_column_is_shown(rows, message):
    assert message in convert_list(*rows).warnings


@pytest.mark.parametrize("header", [["id;label;age"], []])
def test_ids_between_semicolons_beside_decimal_commas(header):
    put({"a1.jpg": small(0), "b2.jpg": small(1), "l.csv": lines(*header, "a1;3;0,5", "b2;4;1,5")})
    got = Converted("l.csv", label_key="2")
    assert (got.labels, got.values("age" if header else "column_3")) == ([3, 4], [[0.5], [1.5]])


def test_lists_in_a_column_are_no_classes():
    got = convert_list("file,labels", '0.jpg,"[0, 1]"', "1.jpg,[2]")
    assert (got.labels, got.values("labels")) == ([None, None], [[b"[0, 1]"], [b"[2]"]])


def test_splits_beside_the_paths_are_no_classes():
    got = convert_list("cat/0.jpg,train", "dog/1.jpg,train", "dog/2.jpg,test", folders=PETS)
    assert (got.classes, got.report.fields) == (PETS, ["column_2"])


def test_folders_are_not_preferred_to_a_column_of_metadata_in_silence():
    rows = "file_name,size_class", "cat/0.jpg,1", "dog/1.jpg,0"
    got = convert_list(*rows, name="metadata.csv", folders=PETS)
    assert "the classes are the folders" in got.warnings


def test_test_images_do_not_get_the_training_labels_in_silence():
    """As when only one of a competition's two archives has been unpacked."""
    rows, folders = ("id,label", "0,cat", "1,dog"), ["test"] * 2
    assert "only test has images" in convert_list(*rows, name="train.csv", folders=folders).warnings
    assert convert_list(*rows, name="test.csv", folders=folders).warnings == ""


def test_a_file_of_names_alone_has_no_labels():
    put(photos_named(["p/cat/a.jpg", "p/dog/b.jpg"]) | {"l.txt": lines("cat/a", "dog/b")})
    with pytest.raises(ofpipe.DataError, match="no line has both"):
        Converted("p", labels="l.txt")


def test_the_order_of_capitals_is_pointed_out():
    put(photos_named(["p/ant.jpg", "p/Bee.jpg"]) | {"l.txt": lines(0, 1)})
    got = Converted("p", labels="l.txt")
    assert got.labels == [1, 0]
    assert "Bee.jpg gets its label before ant.jpg" in got.warnings


def test_a_mask_is_not_taken_for_the_image():
    put({"s.tar": tar_of({"0.mask.png": small(1), "0.rgb.png": small(0), "0.cls": b"3"})})
    (record,) = Converted("s.tar").records
    assert (record["encoded"], record["mask.png"]) == ([small(0)], [small(1)])


def shards_with_keys_in_folders(extension, content):
    for shard in range(2):
        members = {}
        for i, folder in enumerate(["flickr", "wiki"], 2 * shard):
            members |= {f"{folder}/{i}.jpg": small(i), f"{folder}/{i}.{extension}": content(i)}
        put({f"s/{shard:03}.tar": tar_of(members)})
    return Converted("s")


def test_labels_under_other_names_come_before_the_folders_of_keys():
    assert shards_with_keys_in_folders("class_id", lambda i: b"%d" % (i // 2)).labels == [
        0,
        0,
        1,
        1,
    ]


def test_folders_that_may_be_keys_are_pointed_out():
    assert "WebDataset's keys" in shards_with_keys_in_folders("json", lambda i: b"{}").warnings


def test_shrinking_names_json_with_numbers_that_may_be_places():
    put({"s.tar": tar_of({"0.jpg": small(0), "0.json": b'{"faces": [[2, 2, 12, 12]]}'})})
    assert "has left 'json' unchanged" in Converted("s.tar", max_side=12).warnings
