"""A fault of the machine is never a bad sample, and leaves nothing wrong behind."""

import contextlib
import errno
import shutil
import sys

import pytest
import torch
from PIL import ImageFile
from support import assert_same_batches, encode, jpeg, run_python, texture, write_images

import ofpipe
from ofpipe import ImageLoader, MachineError, _core
from ofpipe._inspect import records
from ofpipe._inspect.extraction import extract

OPTIONS = {"size": 8, "seed": 1, "on_error": "skip", "max_skipped": 0, "with_index": True}


@contextlib.contextmanager
def away(path):
    path.rename(hidden := path.with_name("away"))
    try:
        yield
    finally:
        hidden.rename(path)


@pytest.fixture
def many(tmp_path, images):
    """More parts than a loader looks at when it opens."""
    return write_images(tmp_path / "data", images[7:14] * 20, part_records=20)  # one is a PNG


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("file", ["part-00005", "ofpipe-index/part-00005.idx", "unindexed"])
@pytest.mark.parametrize("way", ["native", "pillow", "no core", "blocks"])
@pytest.mark.filterwarnings("ignore:ofpipe decodes with Pillow")
def test_a_missing_file_raises_and_no_batch_is_lost(many, monkeypatch, train, file, way):
    if file == "unindexed":
        shutil.rmtree(many / "ofpipe-index")
        file = "part-00005"
    if way == "no core":
        monkeypatch.setattr(_core, "missing_reason", "it was not built")
    options = {"backend": way} if way in ("native", "pillow") else {}
    options |= OPTIONS | {"train": train, "shuffle": "block" if way == "blocks" else None}
    expected, loader = list(ImageLoader(many, 8, **options)), ImageLoader(many, 8, **options)
    batches, actual = iter(loader), []
    with away(many / file):
        for _ in range(2):
            with pytest.raises(MachineError, match="part-00005.*No such file"):
                actual.extend(batches)
    assert loader.state_dict()["position"] == 8 * len(actual)
    assert_same_batches([*actual, *batches], expected)
    assert loader.skipped == []


def test_a_loop_that_passes_over_bad_batches_ends_when_a_part_has_gone(many):
    expected = list(ImageLoader(many, 8, **OPTIONS))
    batches, actual = iter(ImageLoader(many, 8, **OPTIONS)), []
    with away(many / "part-00005"), pytest.raises(RuntimeError, match="10 times.*part-00005"):
        for _ in range(100):
            with contextlib.suppress(ofpipe.DataError):
                actual.append(next(batches))
    assert_same_batches([*actual, *batches], expected)


def test_a_read_error_is_no_bad_sample(many):
    loader = ImageLoader(many, 8, **OPTIONS)
    with away(many / "part-00005"):
        (many / "part-00005").mkdir()  # it opens, and then cannot be read
        with pytest.raises(MachineError, match="part-00005, record .*Is a directory"):
            list(loader)
        (many / "part-00005").rmdir()
    assert len(list(loader)) == len(loader)


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EMFILE, "Too many open files")])
def test_pillow_lacking_memory_or_descriptors_is_no_bad_sample(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    many = write_images(tmp_path / "data", [encode(texture(20, 20), "WEBP")] * 140)
    expected = list(ImageLoader(many, 70, **OPTIONS))
    batches = iter(ImageLoader(many, 70, **OPTIONS))
    (tmp_path / "photos/a").mkdir(parents=True)
    (tmp_path / "photos/a/1.jpg").write_bytes(encode(texture(20, 20).convert("CMYK")))
    with monkeypatch.context() as patch:
        patch.setattr(ImageFile.ImageFile, "load", fail)
        with pytest.raises(MachineError, match="photo.*(memory|open files)"):
            next(batches)
        with pytest.raises(MachineError, match="1.jpg"):
            ofpipe.convert(tmp_path / "photos", tmp_path / "converted", skip_bad=True)
        index = (many / "ofpipe-index/part-00000.idx").read_bytes()
        with pytest.raises(MachineError):
            ofpipe.build_index(many, force=True)
        assert (many / "ofpipe-index/part-00000.idx").read_bytes() == index
    assert_same_batches(list(batches), expected)


@pytest.mark.parametrize("error", [MemoryError, torch.OutOfMemoryError])
def test_a_batch_that_ran_out_of_memory_is_made_again(many, error):
    errors = [error()]

    def transform(image):
        if errors:
            raise errors.pop()
        return image

    batches = iter(ImageLoader(many, 70, transform=transform, prefetch=1, num_threads=1, **OPTIONS))
    with pytest.raises(error):
        next(batches)
    assert_same_batches(list(batches), list(ImageLoader(many, 70, **OPTIONS)))


def test_a_failed_read_leaves_no_wrong_value_behind(many):
    (many / "ofpipe-dataset.json").write_text('{"version": 1, "classes": ["a"]}')
    loader, dataset = ImageLoader(many, 8, seed=0), ofpipe.OFRecordDataset(many)
    with away(many / "part-00006"), pytest.raises(MachineError, match="part-00006"):
        loader.state_dict()
    assert loader.state_dict() == ImageLoader(many, 8, seed=0).state_dict()
    with away(many), pytest.raises(MachineError):
        _ = dataset.classes
    assert dataset.classes == ["a"]
    with away(many / "part-00000"), pytest.raises(MachineError, match="part-00000"):
        ImageLoader(dataset, 8, fields=["filename"])  # or its form would be a guess


def test_an_index_that_is_replaced_under_a_loader_makes_no_bad_samples(many):
    loader = ImageLoader(many, 8, **OPTIONS)
    with pytest.warns(UserWarning, match="lose theirs"):
        ofpipe.build_index(many, image_key="filename")
    with pytest.raises(MachineError, match="index was replaced"):
        list(loader)


@pytest.mark.parametrize("backend", ["native", "pillow"])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("change", ["replaced", "being copied"])
def test_a_part_that_changes_under_a_loader_makes_no_bad_samples(
    tmp_path, images, backend, index, change
):
    data = write_images(tmp_path / "data", images[:7] * 20, index, part_records=20)
    loader = ImageLoader(data, 8, backend=backend, **OPTIONS)
    other = write_images(tmp_path / "other", [jpeg(300, 200)] * 40, index=False)
    content = (other / "part-00000").read_bytes() if change == "replaced" else b""
    (data / "part-00005").write_bytes(content)
    with pytest.raises(MachineError, match="part-00005.*open the dataset again"):
        list(loader)


def test_an_index_that_is_being_copied_makes_no_bad_samples(many):
    loader = ImageLoader(many, 8, **OPTIONS)
    (many / "ofpipe-index/part-00005.idx").write_bytes(b"")
    with pytest.raises(MachineError, match="part-00005.*open the dataset again"):
        list(loader)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_reader_module_loses_no_records_to_a_missing_part(many, shuffle):
    options = {"random_shuffle": shuffle, "shuffle_buffer_size": 4, "random_seed": 1}
    steady, reader = (ofpipe.nn.OFRecordReader(many, 20, 7, "part-", 5, **options) for _ in "ab")
    steady(), steady(), reader()
    with away(many / "part-00003" if shuffle else many / "part-00002"):
        reader()  # only now does it start to read the batch that needs the part
        with pytest.raises(MachineError):
            reader()
    assert reader.get_extra_state().equal(steady.get_extra_state())
    assert [each["filename"] for each in reader()] == [each["filename"] for each in steady()]


def test_extract_does_not_skip_a_part_that_it_cannot_read(many, tmp_path):
    def take_a_part_away(*_):
        (many / "part-00005").unlink(missing_ok=True)

    skipped = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(MachineError, match="part-00005"):
        patch.setattr(records, "CHUNK_BYTES", 1)
        extract(many, tmp_path / "out", "encoded", skipped.append, take_a_part_away)
    assert skipped == []


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors through /proc")
def test_the_loader_needs_few_descriptors_and_leaves_the_rest(tmp_path):
    write_images(tmp_path, [jpeg(16, 16)] * 300, part_records=2)
    code = """
        import multiprocessing, os, resource, sys
        from ofpipe import ImageLoader
        def used(): return len(os.listdir("/proc/self/fd")) - 1
        def load(free):
            held = [open(os.devnull) for _ in range(1024 - free - used())]
            before = used()
            loader = ImageLoader(sys.argv[1], 50, 8, num_threads=16, prefetch=4)
            print(sum(len(labels) for _ in range(3) for _, labels in loader), used() - before)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        for free in 3, 120, 900:  # each in a fresh fork, which spares importing torch again
            child = multiprocessing.get_context("fork").Process(target=load, args=[free])
            child.start()
            child.join()
    """
    result = run_python(code, tmp_path)
    assert result.stdout.splitlines() == ["900 0", "900 0", "900 128"], result.stderr
