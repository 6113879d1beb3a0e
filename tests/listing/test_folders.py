import io
import os

import pytest
from PIL import Image
from support import jpeg
from support.sources import files_in, images_in, labels_in, photo_files, records_in, write_files
from torchvision.datasets import ImageFolder

import ofpipe


def test_bytes_are_kept_and_labels_are_image_folders(run, photos, dest):
    assert run("convert", photos, dest).status == 0
    reference = ImageFolder(photos)
    assert images_in(dest) == photo_files()
    assert {str(photos / name): n for name, n in labels_in(dest).items()} == dict(reference.samples)
    assert ofpipe.OFRecordDataset(dest).classes == reference.classes
    for name, record in records_in(dest).items():
        image = Image.open(io.BytesIO(photo_files()[name]))
        assert (record["width"], record["height"]) == image.size
        assert record["channels"] == len(image.getbands())
        assert record["format"] == [image.format.encode()]
        assert record["colorspace"] == [b"GRAY" if image.mode == "L" else b"RGB"]
        assert record["class/synset"] == record["class/text"] == [name.split("/")[0].encode()]
    assert sorted(int(r["data_id"][0]) for r in records_in(dest).values()) == list(range(24))


@pytest.mark.filterwarnings("always:passed over")  # the command prints it
def test_what_is_no_image_is_counted_and_links_are_followed(run, photos, dest, tmp_path):
    outside = write_files(tmp_path / "outside", {"x.JpG": jpeg(20, 20)})
    (photos / "linked").symlink_to(outside)
    (photos / "b/loop").symlink_to(photos)
    clutter = ["b/notes.txt", "b/._p.jpg", "__MACOSX/b/p.jpg", ".git/a.png", "cover.jpg"]
    write_files(photos, dict.fromkeys(clutter, b"text"))
    result = run("convert", photos, dest, "--classes", "sorted")
    assert set(images_in(dest)) == {*photo_files(), "linked/x.JpG"}
    for count in "3 hidden", "1 loops of links", "1 not images", "1 outside the class folders":
        assert count in result.out
    assert "cover.jpg" in result.err


def test_a_flat_folder_has_no_labels(run, tmp_path, dest):
    name = os.fsdecode(b"caf\xe9.jpg")  # no UTF-8
    result = run("convert", write_files(tmp_path / "flat", {name: jpeg(30, 20)}), dest)
    (record,) = dataset = ofpipe.OFRecordDataset(dest)
    assert "without labels" in result.out
    assert record["filename"] == [b"caf\xe9.jpg"]
    assert "class/label" not in record
    assert dataset.classes is None


def test_a_dataset_inside_its_source_is_no_class(run, photos, converted):
    for _ in range(2):
        assert run("convert", photos, photos / "0/data", "--parts", 4, "--overwrite").status == 0
        assert files_in(photos / "0/data") == files_in(converted)
    run("convert", photos, photos / "b").assert_error("holds images of the source")
    run("convert", photos, photos).assert_error("would replace")


def test_classes_come_from_another_dataset(run, converted, tmp_path, dest):
    some = {name: data for name, data in photo_files().items() if name[0] in "9é"}
    validation = write_files(tmp_path / "validation", some)
    assert run("convert", validation, dest, "--classes", converted).status == 0
    assert labels_in(dest) == {name: labels_in(converted)[name] for name in some}
    assert ofpipe.OFRecordDataset(dest).classes == ofpipe.OFRecordDataset(converted).classes
    (tmp_path / "names.txt").write_text("é\r\nother\r\n9\r\n", "utf-16")
    assert run("convert", validation, "named", "--classes", "names.txt").status == 0
    assert labels_in("named") == {name: 2 if name[0] == "9" else 0 for name in some}
    write_files(validation, {"new/x.jpg": jpeg(9, 9)})
    result = run("convert", validation, "other", "--classes", converted, "--skip-bad")
    result.assert_error("x.jpg", "'new' is not among the 6 classes")


def test_a_pipe_is_not_waited_for(run, photos, dest):
    os.mkfifo(photos / "b/pipe.jpg")
    run("convert", photos, dest).assert_error("pipe.jpg", "no regular file")
