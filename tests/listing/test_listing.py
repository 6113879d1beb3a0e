"""Which samples a source has in place, and what is refused."""

import gzip
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_same_batches
from support.in_place import FILES, IMAGES, loader_of, make
from support.sources import Converted, lines, photos_named, put, small, tar_of, zip_of
from torch.utils.data import WeightedRandomSampler
from torchvision.datasets import ImageFolder

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def names_in(dataset):
    return [sample["filename"][0].decode() for sample in dataset]


def test_a_folder_has_the_order_and_classes_of_image_folder():
    folders = ["a", "a b", "a-b", "a/m", "a/m/x", "a/m-", "B", "10", "9", "é"]
    files = [f"{folder}/{name}" for folder in folders for name in ("z.jpg", "b.PNG", "B 1.jpeg")]
    many = [f"many/{i}.jpg" for i in range(40)]
    put(dict.fromkeys([f"p/{name}" for name in [*files, *many, "a/notes.md"]], small(0)))
    Path("p/link").symlink_to("B")
    theirs, ours = ImageFolder("p"), ofpipe.ImageDataset("p")
    assert (ours.samples, ours.class_to_idx) == (theirs.samples, theirs.class_to_idx)
    assert names_in(Converted("p", keep_order=True).records) == names_in(ofpipe.InPlaceDataset("p"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a b.tar.gz", lambda: gzip.compress(tar_of(FILES))),
        ("a.zip", lambda: zip_of({"inner.tar": tar_of(FILES)})),
        ("a.parquet", lambda: b"PAR1"),
    ],
)
def test_what_cannot_be_read_at_random_is_refused_with_a_command(name, content):
    put({name: content()})
    with pytest.raises(ValueError, match=f"at random: run `ofpipe convert '?{name}'? data/`"):
        ofpipe.ImageLoader(name, 2)


def test_data_without_labels_or_images_says_so():
    put(photos_named(["flat/1.jpg", "flat/2.jpg"]) | {"none/a.heic": b""})
    with pytest.raises(ofpipe.DataError, match=r"fields=\(\)"):
        ofpipe.ImageLoader("flat", 2)
    assert len(next(iter(ofpipe.ImageLoader("flat", 2, 8, fields=())))[0]) == 2
    with pytest.raises(ofpipe.DataError, match=r"plugin.*a\.heic"):
        ofpipe.ImageLoader("none", 2)


def test_the_options_of_convert_say_where_labels_come_from():
    put(photos_named(f"val/{i}.jpg" for i in range(3)))
    put({"l.csv": lines("file,label,fold", "2.jpg,ant,7", "0.jpg,cow,8", "1.jpg,ant,9")})
    classes = ["cow", "bee", "ant"]
    dataset = ofpipe.InPlaceDataset("val", labels="l.csv", classes=classes)
    loader = loader_of(
        pickle.loads(pickle.dumps(dataset)), train=False, fields=["class/label", "fold"]
    )
    ((_, labels, folds, *_),) = loader
    assert (labels.tolist(), folds.tolist(), dataset.classes) == ([0, 2, 2], [8, 9, 7], classes)
    listed = ofpipe.InPlaceDataset("l.csv", root="val", label_key="fold")
    assert ofpipe.ImageDataset(listed).targets == [7, 8, 9]


def test_some_class_folders_by_themselves():
    put({f"p/{name}": data for name, data in FILES.items()})
    assert ofpipe.InPlaceDataset(["p/cow", "p/ant"]).classes == ["ant", "cow"]
    assert len(ofpipe.InPlaceDataset("p/*/*.jpg")) == len(FILES)
    assert len(loader_of(np.array([f"p/{name}" for name in FILES])).dataset) == len(FILES)
    put({"p/ant/Thumbs.db": b""})
    with pytest.raises(ValueError, match=r"Thumbs\.db has no image's extension"):
        loader_of("p/*/*")
    put({"q/ant/1.jpg": small(0)})
    for folders in ["p", "p"], ["p", "p/ant"], ["p/ant", "q/ant"]:
        with pytest.raises(ValueError, match="cannot be given together"):
            ofpipe.InPlaceDataset(folders)


@pytest.mark.parametrize("kind", ["folder", "list", "paths"])
def test_bad_and_missing_files_are_named_and_skipped(kind, tmp_path):
    data = make(kind, tmp_path / "home")
    (tmp_path / "home/ant/p00.jpg").unlink()
    (tmp_path / "home/ant/p00.jpg").symlink_to("nowhere")
    (tmp_path / "home/cow/p15.jpg").write_bytes(IMAGES[15][:-300])
    with pytest.raises(ofpipe.DataError, match=r"p00\.jpg"):
        list(loader_of(data, train=False))
    loader = loader_of(data, on_error="skip", max_skipped=2)
    for _ in range(2):
        numbers = torch.cat([batch[2] for batch in loader]).tolist()
        assert (len(numbers), {*range(21)} - {*numbers}) == (21, {0, 15})


@pytest.mark.parametrize("kind", ["folder", "shards"])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"views": [ofpipe.View(16, count=2), ofpipe.View(8)], "size": 224},
        lambda: {"augment": [ofpipe.augment.TrivialAugmentWide()], "repeats": 2},
        lambda: {"mix": ofpipe.augment.CutMix(num_classes=3)},
        lambda: {"buckets": [(16, 32), (24, 24), (32, 16)], "size": 224},
        lambda: {"subset": [3, 20, 9], "train": False, "apply_exif_orientation": True},
        lambda: {"sampler": WeightedRandomSampler([1] * 21, 12, generator=torch.Generator())},
    ],
)
def test_the_loaders_features_give_what_they_give_on_parts(kind, options, tmp_path):
    data = make(kind, tmp_path / "home")
    ofpipe.convert(data, "data", keep_order=True, num_threads=1)
    ours, theirs = (loader_of(each, **options()) for each in (data, "data"))
    for _ in range(2):
        assert_same_batches(list(ours), list(theirs))


@pytest.mark.parametrize("kind", ["folder", "shards"])
def test_a_block_shuffle_has_each_sample_once(kind, tmp_path):
    loader = loader_of(make(kind, tmp_path), shuffle="block", block_size=4)
    numbers = torch.cat([batch[2] for batch in loader]).tolist()
    assert sorted(numbers) == list(range(21)) != numbers


@pytest.mark.parametrize(
    "spelling", ["p/./dog/2.jpg", "p//dog/2.jpg", "p/cat/../dog/2.jpg", "link/../dog/2.jpg"]
)
def test_the_spelling_of_a_path_does_not_change_its_label(spelling):
    put({"p/cat/1.jpg": small(1), "p/dog/2.jpg": small(2), "p/dog/3.jpg": small(3)})
    Path("link").symlink_to("p/cat")
    paths = ["p/cat/1.jpg", spelling, "p/dog/3.jpg"]
    ofpipe.convert(paths, "data", keep_order=True, num_threads=1)
    for dataset in ofpipe.InPlaceDataset(paths), ofpipe.OFRecordDataset("data"):
        assert dataset.classes == ["cat", "dog"]
        assert dataset.column("class/label").tolist() == [0, 1, 1]
        assert dataset[1]["encoded"] == [small(2)]


@pytest.mark.parametrize(
    "odd", ["./p/dog/so...jpg", "./p/dog/gone.jpg", "p\\dog\\gone.jpg", "p/cat/../dog/2.jpg"]
)
def test_the_spelling_of_a_line_does_not_change_its_label(odd):
    put(photos_named(["p/cat/1.jpg", "p/dog/2.jpg", "p/dog/so...jpg"]))
    put({"l.txt": lines("./p/cat/1.jpg", "./p/dog/2.jpg", odd)})
    dataset = ofpipe.InPlaceDataset("l.txt")
    assert (dataset.classes, dataset.column("class/label").tolist()) == (["cat", "dog"], [0, 1, 1])


def test_a_missing_file_is_a_bad_sample_though_its_folder_looks_like_a_pattern():
    put(photos_named(["p [1]/cat/1.jpg", "p [1]/dog/2.jpg"]))
    dataset = ofpipe.InPlaceDataset(["p [1]/cat/1.jpg", "p [1]/dog/gone.jpg", "p [1]/dog/2.jpg"])
    assert dataset.column("class/label").tolist() == [0, 1, 1]
    with pytest.raises(ofpipe.DataError, match=r"gone\.jpg"):
        dataset[1]


def test_a_shard_behind_a_link_is_read_where_it_was_listed():
    shards = {"p/a.tar": 1, "a.tar": 2, "p/deep/b.tar": 3}
    put({name: tar_of({"0.jpg": small(i), "0.cls": b"%d" % i}) for name, i in shards.items()})
    Path("link").symlink_to("p/deep")
    dataset = ofpipe.InPlaceDataset(["link/../a.tar", Path("p/deep/b.tar").absolute()])
    assert [sample["encoded"] for sample in dataset] == [[small(1)], [small(3)]]


def test_a_link_in_a_tar_may_lead_to_another():
    put(photos_named(["p/cat/1.jpg"]) | {"p/dog/2.jpg": small(9)})
    Path("p/dog/hard.jpg").hardlink_to("p/dog/2.jpg")
    Path("p/cat/soft.jpg").symlink_to("../dog/hard.jpg")
    Path("p/cat/softer.jpg").symlink_to("soft.jpg")
    Path("p/dog/loop.jpg").symlink_to("loop.jpg")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("p")
    dataset = ofpipe.InPlaceDataset("a.tar")
    assert [dataset[i]["encoded"] for i in (1, 2, 3, 4)] == [[small(9)]] * 4
    with pytest.raises(ofpipe.DataError, match="no file of the archive"):
        dataset[5]
