"""The command line on data that is loaded in place."""

import json

import pytest
from PIL import Image
from support import write_images
from support.in_place import BASELINE, FILES, IMAGES, loader_of, make, walked
from support.sources import files_in, write_files


@pytest.fixture(params=["folder", "list", "shards"])
def given(request, tmp_path):
    return make(request.param, tmp_path / "home")


def test_info_tells_what_it_tells_of_the_conversion(run, given, cache_folder):
    run("convert", given, "data")
    ours, theirs = (json.loads(run("info", data, "--json").out) for data in (given, "data"))
    for key in "records", "classes", "images", "bad_records":
        assert ours[key] == theirs[key]
    assert (ours["bytes"], ours["index"]["state"]) == (sum(map(len, IMAGES)), "missing")
    assert not cache_folder.exists()
    walked(loader_of(given))
    assert "index     ok" in run("info", given).out


def test_index_spares_the_first_epoch_its_walk(run, given, tmp_path):
    before = files_in(tmp_path / "home")
    assert "Indexed 21 images" in run("index", given).out
    assert walked(loader_of(given)) == 0
    assert files_in(tmp_path / "home") == before


@pytest.mark.filterwarnings("default:the index in")  # the command prints it
def test_index_into_another_folder(run, tmp_path, cache_folder):
    parts = write_images(tmp_path / "parts", IMAGES, index=False)
    for data in make("folder", tmp_path / "photos"), parts:
        for _ in range(2):
            assert run("index", data, "--index-dir", "kept", "--force").status == 0
        assert walked(loader_of(data, index_dir="kept")) == 0
    assert len(list((tmp_path / "kept").glob("*.keys"))) == 2
    assert not cache_folder.exists()
    assert not (parts / "ofpipe-index").exists()
    (tmp_path / "file").touch()
    result = run("index", parts, "--index-dir", "file/index")
    assert (result.status, "cannot be stored" in result.err) == (1, True)


def test_verify_and_index_name_each_bad_file(run, tmp_path):
    assert "No faults in 21 images" in run("verify", make("shards", tmp_path / "shards")).out
    bad = {"ant/cut.jpg": IMAGES[0][:-200], "cow/empty.png": b""}
    write_files(tmp_path / "photos", FILES | bad)
    (tmp_path / "photos/bee/link.jpg").symlink_to("nowhere")
    verified, indexed = run("verify", "photos"), run("index", "photos")
    assert (verified.status, indexed.status) == (1, 0)
    assert "3 faults in 24 images" in verified.out
    assert all(name in verified.out and name in indexed.err for name in [*bad, "bee/link.jpg"])


def test_preview_is_that_of_the_conversion(run, tmp_path):
    run("convert", photos := make("folder", tmp_path / "photos"), "data", "--keep-order")
    for data, output in (photos, "a.png"), ("data", "b.png"):
        assert run("preview", data, "-o", output, "--size", 32).status == 0
    assert Image.open("a.png").tobytes() == Image.open("b.png").tobytes()


def test_bench_measures_later_epochs_and_keeps_nothing(run, tmp_path, cache_folder):
    photos = make("folder", tmp_path / "photos")
    result = run("bench", photos, "--seconds", 0, "--size", 16, "--batch-size", 4)
    assert (result.status, "images/s" in result.out) == (0, True), result.err
    assert "no index" not in result.out
    assert not cache_folder.exists()


def test_cache_shows_and_clears_only_its_own(run, tmp_path, cache_folder):
    assert "0 indexes" in run("cache").out
    first, second = (make("folder", tmp_path / name) for name in ("a", "ab"))
    run("index", first), run("index", second)
    (cache_folder / "notes.json").write_text("mine")
    assert all(f"{text}" in run("cache").out for text in [cache_folder, "2 indexes", first, second])
    assert "Removed 1 index" in run("cache", "a", "--clear").out
    assert [walked(loader_of(data)) for data in (first, second)] == [BASELINE, 0]
    run("cache", "clear").assert_error("--clear")
    assert "Removed 2 indexes" in run("cache", "--clear").out
    assert list(files_in(cache_folder)) == ["notes.json"]
