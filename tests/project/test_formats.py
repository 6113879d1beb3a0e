"""What a release stored must open in every later one. Never change these fixtures: add new ones."""

import json
import pickle
import pickletools
import shutil
import zipfile

import pytest
import torch
from support import DATA, assert_close_levels, expected_crop, run_python, stored_modules

import ofpipe

FIXTURES = sorted(path for path in (DATA / "formats").iterdir() if path.is_dir())
# The two releases before 0.2.0 are named by their commits.
MODULE_FILES = sorted((DATA / "formats").glob("modules-*.pt"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def folder(request):
    return request.param


def test_the_dataset_and_its_index_open(folder, tmp_path):
    dataset = ofpipe.OFRecordDataset(folder / "data")
    stored = json.loads((folder / "expected.json").read_text())
    assert dataset.classes == stored["classes"]
    assert [[r["filename"][0].decode(), int(r["class/label"][0])] for r in dataset] == stored[
        "records"
    ]
    assert (
        ofpipe.build_index(shutil.copytree(folder / "data", tmp_path / "data")).parts_indexed == 0
    )


def test_checkpoints_go_on_with_the_same_samples_and_windows(folder, backend):
    dataset = ofpipe.OFRecordDataset(folder / "data")
    for case in json.loads((folder / "expected.json").read_text())["checkpoints"]:
        details = {
            "with_index": True,
            "with_window": True,
            "dtype": torch.uint8,
            "backend": backend,
        }
        loader = ofpipe.ImageLoader(dataset, 4, 16, **case["options"], **details)
        loader.load_state_dict(case["state"])
        pixels, *rest = next(iter(loader))
        assert [item.tolist() for item in rest] == case["next"]
        for image, _, number, window, flip in zip(pixels, *rest, strict=True):
            expected = expected_crop(dataset[number]["encoded"][0], window, flip, (16, 16))
            assert_close_levels(image, expected)


def test_module_states_go_on_with_the_same_draws(folder):
    saved = torch.load(folder / "modules.pt", weights_only=True)
    modules = torch.nn.ModuleList(
        [
            ofpipe.nn.OFRecordReader(
                folder / "data",
                4,
                2,
                part_name_suffix_length=5,
                random_shuffle=True,
                shuffle_buffer_size=5,
            ),
            ofpipe.nn.OFRecordImageDecoderRandomCrop("encoded"),
            ofpipe.nn.CoinFlip(32),
        ]
    )
    modules.load_state_dict(saved["state"])
    torch.testing.assert_close(
        [*modules[1](modules[0]()), modules[2]()], saved["next"], rtol=0, atol=0
    )


def test_pickled_modules_go_on_with_the_same_batches(folder, monkeypatch):
    monkeypatch.chdir(folder)
    modules, (view, options, error) = pickle.loads((folder / "pickled.pkl").read_bytes())
    assert (view, options) == (ofpipe.View(96, count=2), ofpipe.DaliOptions(affine=True))
    assert (type(error), str(error)) == (ofpipe.DataError, "p, record 3: cut")
    records = modules["reader"]()
    files = modules["files"](records)
    small = modules["resize"](modules["windows"](records))[0]
    wholes = modules["whole"](records), modules["upright"](files)
    actual = [
        modules["labels"](records),
        *(torch.stack([image.sum() for image in images]) for images in wholes),
        modules["resized"](files),
        modules["normalize"](small, modules["coin"]()),
    ]
    expected = torch.load(folder / "pickled-next.pt", weights_only=True)
    # That release rounded the resizing decoder's weights to fewer bits.
    assert_close_levels(actual.pop(3), expected.pop(3), most=1)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("when", ["new", "used"])
@pytest.mark.parametrize("file", MODULE_FILES, ids=lambda path: path.stem)
def test_every_kind_of_stored_module_opens_whole(file, when, monkeypatch):
    modules, expected = torch.load(file, weights_only=False)[when]  # where its data is not
    monkeypatch.chdir(file.parent)
    packages = ofpipe.nn, ofpipe.nn.image
    public = {getattr(package, name) for package in packages for name in package.__all__}
    assert public - {*map(type, modules.values())} == {ofpipe.nn.image}
    assert (modules.windows.training, modules.windows.note) == (False, "set by the user")
    assert modules.meta().is_meta
    stored_again = pickle.dumps(modules, protocol=2)
    assert private_paths(stored_again) == []
    for each in modules, pickle.loads(stored_again):
        actual, wanted = stored_modules.next_batches(each), dict(expected)
        # Both earlier releases rounded the resizing decoder's weights otherwise.
        most = int(file.stem in ("modules-42535d7", "modules-fc44746"))
        assert_close_levels(actual.pop("resized"), wanted.pop("resized"), most=most)
        torch.testing.assert_close(actual, wanted, rtol=0, atol=0)


def private_paths(pickled):
    names = [name for op, name, _ in pickletools.genops(pickled) if op.name == "GLOBAL"]
    assert any(name.startswith("ofpipe") for name in names)
    return [name for name in names if name.startswith("ofpipe") and "._" in name]


def test_a_module_pickles_without_private_paths_after_any_use(tmp_path, monkeypatch):
    monkeypatch.chdir(DATA / "formats")
    modules = stored_modules.make_modules()
    for _ in range(3):  # by then it works ahead
        stored_modules.next_batches(modules)
    modules["resumed"] = ofpipe.nn.OFRecordReader("v1/data", 3, 2, "part-", 5)
    modules.resumed.load_state_dict(modules.remote.state_dict())  # from another number of ranks
    modules.resumed()
    torch.save(modules, tmp_path / "modules.pt")
    with zipfile.ZipFile(tmp_path / "modules.pt") as archive:
        assert private_paths(archive.read("modules/data.pkl")) == []
    copy = torch.load(tmp_path / "modules.pt", weights_only=False)
    assert copy.names(copy.resumed()).equal(modules.names(modules.resumed()))


def test_old_modules_open_in_a_program_that_has_imported_nothing():
    code = "import pathlib, pickle, sys; pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())"
    result = run_python(code, DATA / "formats/v1/pickled.pkl")
    assert result.returncode == 0, result.stderr
