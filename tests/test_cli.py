import shutil

import pytest
from support import ONEFLOW, jpeg, mixed_images, pillow_image, run_cli, run_python
from torchvision.datasets import ImageFolder

import ofpipe


@pytest.fixture
def photos(tmp_path):
    for i, data in enumerate(mixed_images(24)):
        folder = tmp_path / "photos" / ["b", "10", "9", "B", "é/deep", "a b"][i // 4]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{i}.{['jpg', 'JPEG', 'png'][i % 3]}").write_bytes(data)
    (tmp_path / "photos/b/notes.txt").write_text("no image")
    return tmp_path / "photos"


def test_convert_keeps_bytes_and_labels_as_image_folder_does(photos, tmp_path):
    assert run_cli("convert", photos, tmp_path / "data").returncode == 0
    found = {}
    for record in ofpipe.OFRecordDataset(tmp_path / "data"):
        path = photos / record["filename"][0].decode()
        assert record["encoded"] == [path.read_bytes()]
        assert (record["width"], record["height"]) == pillow_image(path.read_bytes()).size
        found[str(path)] = int(record["class/label"][0])
    assert found == dict(ImageFolder(photos).samples)
    assert list(found.values()) != sorted(found.values())
    assert ofpipe.build_index(tmp_path / "data").parts_indexed == 0


def test_the_seed_decides_the_order(photos, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        run_cli("convert", photos, tmp_path / name, "--seed", seed)
    a, b, c = ((tmp_path / name / "part-00000").read_bytes() for name in "abc")
    assert a == b != c


def assert_one_line(result, *texts):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert all(text in line for text in texts), line


def test_errors_are_one_line(photos, tmp_path):
    assert_one_line(run_cli("convert", tmp_path / "absent", tmp_path / "data"), "absent")
    assert_one_line(run_cli("index", ONEFLOW / "damaged/cut_payload-0"), "record 2", "truncated")
    (photos / "b/[red]\x1b.jpg").write_bytes(jpeg(64, 64)[:-99])
    assert_one_line(run_cli("convert", photos, tmp_path / "data"), r"[red]\x1b.jpg", "truncated")
    with pytest.raises((FileNotFoundError, ofpipe.DataError)):
        ofpipe.OFRecordDataset(tmp_path / "data")


def test_index_adds_one_to_oneflows_parts(tmp_path):
    folder = shutil.copytree(ONEFLOW / "imagenet", tmp_path / "data")
    assert "12 records" in run_cli("index", folder).stdout
    assert len(list(folder.glob("ofpipe-index/*.idx"))) == 3


def test_converting_does_not_import_torch(photos, tmp_path):
    code = """
        import atexit, sys
        from ofpipe._cli import main
        atexit.register(lambda: print("torch" in sys.modules))
        main()
    """
    result = run_python(code, "convert", photos, tmp_path / "data")
    assert (result.returncode, result.stdout.split()[-1]) == (0, "False")
