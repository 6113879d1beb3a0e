"""What a release stored must open in every later one. Never change these fixtures: add new ones."""

import json
import pickle
import shutil

import pytest
import torch
from support import DATA, assert_close_levels, expected_crop

import ofpipe

FIXTURES = sorted(path for path in (DATA / "formats").iterdir() if path.is_dir())
pytestmark = [
    pytest.mark.parametrize("folder", FIXTURES, ids=lambda path: path.name),
    pytest.mark.filterwarnings("error"),  # an index that is passed over only warns
]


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


def test_pickled_datasets_and_reports_open(folder, tmp_path):
    # Its paths are stored as lines of text, so that they can be moved.
    text = (folder / "pickled-datasets.pkl").read_bytes()
    old = pickle.loads(text.replace(b"/FOLDER", bytes(tmp_path)))
    shutil.copytree(folder / "data", tmp_path / "data")  # it has loaded without the files
    records, images = ofpipe.OFRecordDataset(folder / "data"), ofpipe.ImageDataset(folder / "data")
    for dataset in old["records"], old["cached"], pickle.loads(pickle.dumps(old["records"])):
        assert [each["encoded"] for each in dataset] == [each["encoded"] for each in records]
        assert dataset.classes == records.classes
    assert any((tmp_path / "cache").iterdir())
    assert list(old["pillow"]) == list(images)
    assert old["images"][3][1] == str(images[3][1])
    assert old["images"][3][0].permute(1, 2, 0).numpy().tobytes() == images[3][0].tobytes()
    assert old["limits"] == ofpipe.limits
    assert str(old["stats"]).startswith("12 images at")
    assert (old["indexed"].records, old["converted"].images) == (12, 4)
    assert "images=4" in repr(old["converted"])
