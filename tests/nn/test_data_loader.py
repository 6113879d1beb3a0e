"""Datasets and decoders under torch's DataLoader."""

import pickle
import re
import runpy
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from support import ONEFLOW, ROOT, assert_same_batches, label_of, pillow_image, write_images
from torch.utils.data import DataLoader, IterableDataset, WeightedRandomSampler
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision import datasets, transforms

import ofpipe
from ofpipe import nn

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

LABELS = nn.OFRecordRawDecoder("class/label", (), torch.int64)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
        {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["main", "fork", "persistent", "spawn"],
)
def test_no_worker_or_epoch_repeats_a_crop(data, options):
    dataset = ofpipe.OFRecordDataset(data)
    threads = None if "persistent_workers" in options else 2
    decoder = nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=1, num_threads=threads)
    decoder([dataset[3]])  # its threads are running when the workers start
    loader = DataLoader(dataset, 3, sampler=[3] * 12, collate_fn=decoder, **options)
    batches = [batch for _ in range(2) for batch in loader]
    crops = [crop.tobytes() for batch in batches for crop in batch.numpy()]
    assert len(set(crops)) == len(crops) == 24


def test_a_ragged_batch_leaves_a_worker_as_one_piece(data):
    dataset, decoder = ofpipe.OFRecordDataset(data), nn.OFRecordImageDecoder("encoded")
    (batch,) = DataLoader(dataset, 45, num_workers=1, collate_fn=decoder)
    assert_same_batches(batch, decoder(list(dataset)))
    assert len({image.untyped_storage().data_ptr() for image in batch}) == 1


def test_any_sampler(data):
    sampler = WeightedRandomSampler([0] * 40 + [1] * 5, 5, replacement=False)
    (labels,) = DataLoader(ofpipe.OFRecordDataset(data), 5, sampler=sampler, collate_fn=LABELS)
    assert sorted(labels.tolist()) == [label_of(i) for i in range(40, 45)]


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_data_loader_resumes(data, workers):
    make = partial(StatefulDataLoader, shuffle=True, num_workers=workers, collate_fn=LABELS)
    first, second = (make(ofpipe.OFRecordDataset(data), 5) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    assert_same_batches(list(second), list(batches))


def test_a_reader_splits_over_workers():
    reader = nn.OFRecordReader(ONEFLOW / "ids", 4, 5)
    ids = nn.OFRecordRawDecoder("id", (), torch.int64)

    class Stream(IterableDataset):
        def __iter__(self):
            yield ids(reader())

    loader = DataLoader(Stream(), None, num_workers=2, multiprocessing_context="fork")
    assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3], [12, 13, 14, 15]]


def test_decoders_see_what_the_user_changed(data, images):
    samples = [ofpipe.OFRecordDataset(data)[i] for i in range(3)]
    samples[0]["encoded"][0] = images[8]
    samples[1]["class/label"] += 1
    samples += [{"encoded": images[9], "class/label": 7}]
    decoded = nn.OFRecordImageDecoder("encoded", "RGB")(samples)
    assert_same_batches(decoded.numpy(), [np.array(pillow_image(images[i])) for i in (8, 1, 2, 9)])
    assert LABELS(samples).tolist() == [label_of(0), label_of(1) + 1, label_of(2), 7]
    samples[2]["encoded"] = [images[2][:900]]
    with pytest.raises(ofpipe.DataError, match="part-00000, record 2, photo2.jpg: truncated"):
        nn.OFRecordImageDecoder("encoded")(samples)


def test_untouched_samples_are_decoded_with_their_seek_points(data):
    sample = ofpipe.OFRecordDataset(data)[4]
    image = sample._record.image("encoded")
    sample._record._image = image._replace(seek_points=bytes(reversed(image.seek_points)))
    with pytest.raises(ofpipe.DataError, match="seek points"):
        nn.OFRecordImageDecoder("encoded")([sample])


@pytest.fixture(scope="module")
def converted(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("converted")
    for i, file in enumerate(images[:14]):
        (folder / "photos" / "abc"[i % 3]).mkdir(parents=True, exist_ok=True)
        (folder / "photos" / "abc"[i % 3] / f"{i}.jpg").write_bytes(file)
    ofpipe.convert(folder / "photos", folder / "data")
    return folder


def test_image_dataset_stands_in_for_image_folder(converted, backend):
    steps = transforms.Compose([transforms.Resize((20, 24)), transforms.ToTensor()]), lambda y: -y
    theirs = datasets.ImageFolder(converted / "photos", *steps)
    ours = ofpipe.ImageDataset(converted / "data", *steps, backend=backend)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    named = [(str(converted / "photos" / name), label) for name, label in ours.imgs]
    order = [named.index(sample) for sample in theirs.samples]
    assert [ours.targets[i] for i in order] == theirs.targets
    loader = DataLoader(ours, 5, sampler=order, num_workers=1, multiprocessing_context="fork")
    assert_same_batches(list(loader), list(DataLoader(theirs, 5)))


def test_image_dataset_with_tensors_and_bad_data(tmp_path, images):
    folder = write_images(tmp_path, [images[0][:900], images[1]], index=False)
    dataset = pickle.loads(pickle.dumps(ofpipe.ImageDataset(folder, as_tensor=True)))
    assert dataset[-1][0].equal(transforms.PILToTensor()(pillow_image(images[1])))
    with pytest.raises(ofpipe.DataError, match="record 0, photo0.jpg: truncated"):
        dataset[0]
    with pytest.raises(ofpipe.DataError, match="'filename' must hold one integer"):
        ofpipe.ImageDataset(folder, label_key="filename")[1]
    with pytest.raises(IndexError, match="no image 2"):
        dataset[2]


def test_the_docs_page_runs(converted, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/oneflow.md").read_text(), re.DOTALL)
    shutil.copytree(converted / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    assert blocks
    exec("\n".join(blocks), {"__name__": "docs"})


def test_the_example_runs(capsys):
    runpy.run_path(ROOT / "examples/oneflow_pipeline.py")["main"](None)
    assert "the same next batch: True" in capsys.readouterr().out
