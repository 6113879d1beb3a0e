"""The pipeline gives the same batches wherever its samples lie, and reads no more than it must."""

import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SUBSAMPLINGS, assert_same_batches, jpeg, label_of, write_images

import ofpipe
from ofpipe import DataError, View, _core
from ofpipe._base.memory import BufferPool
from ofpipe._base.threads import exit_flag
from ofpipe._pipeline.fields import Field
from ofpipe._sources.interface import CHUNK_BYTES
from ofpipe._sources.ofrecord import OFRecordSource
from ofpipe._sources.samples import SampleTable, Status

DETAILS = {"seed": 1, "dtype": torch.uint8, "with_index": True, "with_window": True}


@pytest.fixture(scope="module")
def baseline():
    return [jpeg(20 + 7 * i, 90 - 3 * i, i, SUBSAMPLINGS[i % 5]) for i in range(23)]


@pytest.fixture
def in_memory(monkeypatch):
    """The numbers of the records that are read into memory from now on, and not by the decoder."""
    numbers, locate = [], OFRecordSource.locate

    def spy(self, *args, **options):
        samples = locate(self, *args, **options)
        numbers.extend(samples.numbers[samples.file[:, 0] < 0].tolist())
        return samples

    monkeypatch.setattr(OFRecordSource, "locate", spy)
    return numbers


def test_python_and_the_core_agree_on_the_table_of_samples():
    assert {s.name: s.value for s in _core.native.Status}.items() <= Status.__members__.items()
    samples = SampleTable(np.arange(1))
    for name, offset in _core.native.sample_offsets.items():
        column = {"offset": "file", "length": "file", "width": "size", "height": "size"}.get(
            name, name
        )
        within = {"offset": 8, "length": 16, "height": 8}.get(name, 0)
        assert getattr(samples, column).ctypes.data + within - samples.table.ctypes.data == offset


@pytest.mark.parametrize(
    "options",
    [
        {"size": 12},
        {"size": 12, "fields": ["class/label"] * 2},
        {"size": 12, "train": False, "fields": ()},
        {"views": [View(9, count=3), View((5, 14))]},
    ],
)
@pytest.mark.parametrize("chunk_bytes", [1, CHUNK_BYTES])
def test_an_index_changes_no_batch(
    tmp_path, baseline, in_memory, monkeypatch, options, chunk_bytes
):
    monkeypatch.setattr("ofpipe._pipeline.batches.CHUNK_BYTES", chunk_bytes)
    options = options | {"index_dir": False}
    indexed, unindexed = (
        ofpipe.ImageLoader(
            [write_images(tmp_path / str(index), baseline, index)] * 50, 37, **options, **DETAILS
        )
        for index in (True, False)
    )
    in_memory.clear()
    actual = list(indexed)
    assert in_memory == []
    assert_same_batches(actual, list(unindexed))
    assert len(in_memory) == 1150


def test_only_unusual_samples_are_read_into_memory(tmp_path, baseline, in_memory):
    images = [*baseline[:5], jpeg(30, 30, progressive=True), *baseline[5:]]
    indexed = write_images(
        tmp_path / "a", images, extra=lambda number: {"class/label": 2**40} if number == 9 else {}
    )
    unindexed = write_images(tmp_path / "b", baseline[:2], index=False)
    loader = ofpipe.ImageLoader([indexed, unindexed], 8, 12, False)
    in_memory.clear()
    labels = torch.cat([labels for _, labels in loader]).tolist()
    assert sorted(in_memory) == [5, 24, 25]
    assert labels == [2**40 if i == 9 else label_of(i % 24) for i in range(26)]


def test_the_core_stops_at_exit_but_a_late_caller_is_still_served(tmp_path, baseline, in_memory):
    loaders = [ofpipe.ImageLoader(write_images(tmp_path, baseline), 8, 12, **DETAILS)]
    loaders.append(ofpipe.ImageLoader(tmp_path, 8, 12, **DETAILS))
    expected = list(loaders[0])
    in_memory.clear()
    exit_flag[0] = 1
    try:
        assert_same_batches(list(loaders[1]), expected)
    finally:
        exit_flag[0] = 0
    assert len(in_memory) == 23


def test_an_index_for_another_key_is_not_taken_for_this_ones(tmp_path, baseline):
    def extra(number):
        return {"other": baseline[-1 - number]}

    folders = [write_images(tmp_path / name, baseline, False, extra=extra) for name in "ab"]
    options = {"size": 12, "image_key": "other", **DETAILS}
    expected = list(ofpipe.ImageLoader(folders, 8, **options))
    ofpipe.build_index(folders[0])
    ofpipe.build_index(folders[1], image_key="other")
    assert_same_batches(list(ofpipe.ImageLoader(folders, 8, **options)), expected)


@pytest.mark.parametrize("field", [0, 4, 8, 12, 16, 20, 24, 26, 28, "the record"])
def test_damage_is_named(tmp_path, baseline, field):
    loader = ofpipe.ImageLoader(write_images(tmp_path, baseline), 8, 12, False)
    record, entry = loader.dataset._source.catalog.spans(np.array([11]))[0, :, 1]
    path, offset = tmp_path / "part-00000", record + 800
    if field != "the record":
        path, offset = (
            tmp_path / "ofpipe-index/part-00000.idx",
            entry + field,
        )
    damaged = bytearray(path.read_bytes())
    damaged[offset] ^= 2
    path.write_bytes(damaged)
    with pytest.raises(DataError, match="corrupt") as raised:
        list(loader)
    assert (raised.value.record, raised.value.filename) == (11, "photo11.jpg")


@pytest.mark.parametrize(
    ("limit", "value"), [("max_image_pixels", 4500), ("max_record_bytes", 3000)]
)
def test_the_limits_hold(tmp_path, baseline, monkeypatch, limit, value):
    loader = ofpipe.ImageLoader(write_images(tmp_path, baseline), 8, 12)
    monkeypatch.setattr(ofpipe.limits, limit, value)
    with pytest.raises(DataError, match=limit):
        list(loader)


def test_a_field_that_is_named_twice_is_two_tensors(tmp_path, baseline):
    loader = ofpipe.ImageLoader(write_images(tmp_path, baseline), 8, 12, fields=["class/label"] * 2)
    _, first, second = next(iter(loader))
    first.zero_()
    assert second.min() >= label_of(0)


@pytest.mark.parametrize("index", [True, False])
def test_each_record_is_read_once_whatever_the_fields(tmp_path, baseline, index):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    if not Path("/proc/self/io").exists():
        pytest.skip("the system does not count reads")
    write_images(tmp_path, [*baseline, jpeg(30, 30, progressive=True)], index)
    loader = ofpipe.ImageLoader([tmp_path] * 20, 8, 12, fields=["filename", "class/label"])
    list(loader)  # imports what it needs
    before, size = bytes_read(), sum(p.stat().st_size for p in tmp_path.rglob("part-*"))
    list(loader)
    assert 0.9 < (bytes_read() - before) / (20 * size) < 1.05


def test_a_kept_batch_holds_only_its_own_memory(data):
    sizes, take = [], BufferPool.take
    loader = ofpipe.ImageLoader(data, 2, 200, with_index=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BufferPool, "take", lambda pool, size: sizes.append(size) or take(pool, size))
        batches = list(loader)
    assert max(sizes) == batches[0][0].nbytes
    pool = BufferPool(kept=2)
    pool.take(64 << 20)
    assert len(pool.take(1 << 20).base.obj) < 4 << 20


def test_a_kept_batch_does_not_hold_the_fields_of_its_group(data, monkeypatch):
    columns, blank = [], Field.blank

    def spy(field, count):
        columns.append(weakref.ref(column := blank(field, count)))
        return column

    monkeypatch.setattr(Field, "blank", spy)
    batches = list(ofpipe.ImageLoader(data, 2, 8, prefetch=1))
    assert 1 < len(columns) < len(batches)
    assert columns[0]() is None


def test_a_kept_record_does_not_hold_those_that_were_read_with_it(data):
    record = next(iter(ofpipe.OFRecordDataset(data)))._record
    assert len(record.framed.obj) == len(record.framed)


def test_a_subclass_of_the_dataset_may_be_shorter(data):
    class Head(ofpipe.OFRecordDataset):
        def __len__(self):
            return 5

    images = ofpipe.ImageDataset(Head(data))
    assert len(list(Head(data))) == len(images) == len(images.targets) == 5


def test_a_module_decodes_its_own_key_and_not_the_indexed_one(tmp_path):
    with ofpipe.OFRecordWriter(tmp_path) as writer:
        writer.write({"encoded": jpeg(20, 30), "mask": (mask := jpeg(40, 10))})
    ofpipe.build_index(tmp_path)
    records = ofpipe.nn.OFRecordReader(tmp_path, part_name_suffix_length=5)()
    (image,) = ofpipe.nn.OFRecordImageDecoder("mask", "RGB")(records)
    assert image.equal(ofpipe.decode_image(mask))


@pytest.mark.parametrize("has_core", [True, False])
def test_a_changed_byte_fails_the_checksum(tmp_path, monkeypatch, has_core):
    part = write_images(tmp_path, [jpeg(20, 30)]) / "part-00000"
    part.write_bytes(part.read_bytes().replace(b"JFIF", b"JFIG"))
    if not has_core:
        monkeypatch.setattr(_core, "missing_reason", "it was not built")
    with pytest.raises(DataError, match="checksum"):
        ofpipe.OFRecordDataset(tmp_path)[0]


def test_the_bindings_refuse_spans_outside_their_memory(baseline):
    engine, search = _core.new_engine(0).get(), _core.native.SeekPointSearch(256, 10**6)
    for span in (1, 0, 1), (0, -1, 5), (0, 1, len(baseline[0])), (0, 2**62, 2**62):
        samples = SampleTable(np.arange(1))
        samples.add_buffer(baseline[0])
        samples.image[0] = span
        with pytest.raises(ValueError, match="outside its buffer"):
            engine.find_seek_points(samples.table, samples.buffers, search, False)
