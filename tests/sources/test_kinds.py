"""Each kind of data that is loaded where it lies gives what its conversion gives."""

import pickle
from itertools import islice

import pytest
import torch
from support import assert_same_batches, pillow_image
from support.in_place import BASELINE, IMAGES, KINDS, LABELS, caption, loader_of, make, walked
from support.sources import files_in

import ofpipe
from ofpipe import _core


@pytest.fixture(params=KINDS)
def given(request, tmp_path):
    return make(request.param, tmp_path / "home")


def test_batches_are_those_of_the_conversion(given, tmp_path):
    ofpipe.convert(given, tmp_path / "data", keep_order=True, num_threads=1)
    before = files_in(tmp_path)
    loader, converted = loader_of(given), loader_of(tmp_path / "data")
    for _ in range(2):
        assert_same_batches(list(loader), list(converted))
    assert loader.dataset.classes == converted.dataset.classes
    assert loader.dataset.column("class/label").tolist() == LABELS
    assert files_in(tmp_path) == before


def test_the_first_epoch_makes_the_index(given):
    loader = loader_of(given)
    assert [walked(loader), walked(loader), walked(loader_of(given))] == [BASELINE, 0, 0]


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_every_back_end(kind, any_backend, tmp_path):
    data = make(kind, tmp_path)
    walked(loader_of(data, backend=any_backend))
    walked(loader_of(data))
    walked(loader_of(data, backend=any_backend))


def test_resume_on_another_number_of_ranks(given):
    first = loader_of(given, rank=0, world_size=1)
    seen = [n for batch in islice(first, 1) for n in batch[2].tolist()]
    for rank in range(2):
        other = loader_of(given, rank=rank, world_size=2)
        other.load_state_dict(first.state_dict())
        seen += [n for batch in other for n in batch[2].tolist()]
    assert len(set(seen)) == len(seen) == len(IMAGES) - 1  # the ranks take equal shares


def test_image_dataset(given):
    dataset = pickle.loads(pickle.dumps(ofpipe.ImageDataset(given)))
    assert dataset.targets == [label for _, label in dataset.samples] == LABELS
    for i in 0, 6, -1:
        assert dataset[i][0].tobytes() == pillow_image(IMAGES[i]).tobytes()
        assert dataset[i][1] == LABELS[i]


def test_members_are_fields(tmp_path):
    fields = [ofpipe.Text("txt"), "cls", "filename", "width", "encoded"]
    loader = loader_of(make("shards", tmp_path), fields=fields)
    for _ in range(2):
        for _, texts, classes, names, widths, files, numbers, *_ in loader:
            assert texts == [caption(i) for i in numbers.tolist()]
            assert classes == [b"%d" % LABELS[i] for i in numbers]
            assert names == [b"%04d.jpg" % i for i in numbers]
            assert files == [IMAGES[i] for i in numbers]
            assert torch.equal(widths, torch.tensor([pillow_image(file).width for file in files]))


@pytest.mark.parametrize("kind", ["folder", "shards"])
def test_without_the_core(kind, tmp_path, monkeypatch, cache_folder):
    monkeypatch.setattr(_core, "missing_reason", "this test hides it")
    loader = loader_of(make(kind, tmp_path), backend="pillow")
    walked(loader)
    assert not cache_folder.exists()
