"""Datasets and decoders under torch's DataLoader."""

import runpy
from functools import partial

import numpy as np
import pytest
import torch
from support import ONEFLOW, ROOT, assert_same_batches, label_of, pillow_image
from torch.utils.data import DataLoader, IterableDataset, WeightedRandomSampler
from torchdata.stateful_dataloader import StatefulDataLoader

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


def test_the_example_runs(capsys):
    runpy.run_path(ROOT / "examples/oneflow_pipeline.py")["main"](None)
    assert "the same next batch: True" in capsys.readouterr().out
