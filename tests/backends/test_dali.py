"""The DALI back end on DALI's CPU operators."""

import weakref
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import (
    ODD,
    assert_close_levels,
    assert_like_pillow,
    assert_same_batches,
    checked_images,
    decode_windows,
    encode,
    jpeg,
    pillow_image,
    run_python,
    texture,
    write_images,
)

from ofpipe import DaliOptions, ImageLoader, nn
from ofpipe._backends import table
from ofpipe._backends.dali.trial import crash_of
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files import pillow_files
from ofpipe._backends.output import Output
from ofpipe._backends.trial_image import trial_image
from ofpipe._pipeline import runtime as runtime_module
from ofpipe._pipeline.runtime import Runtime
from ofpipe._plan import crops as plan

pytestmark = pytest.mark.filterwarnings("error:DALI failed")


def both(data, fallbacks=6, **options):
    """`data` has 6 images that are no baseline JPEG. DALI itself must decode all others."""
    options = {"size": (40, 56), "seed": 2, "with_window": True, "dtype": torch.uint8} | options
    loaders = [ImageLoader(data, 45, backend=name, **options) for name in ("dali", "pillow")]
    actual, expected = (next(iter(loader)) for loader in loaders)
    assert loaders[0].stats.fallback_images == fallbacks
    assert not torch.equal(actual[0], expected[0]) or options.get("interpolation") == "nearest"
    return actual, expected


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("antialias", [True, False])
def test_samples_and_windows_are_the_same_and_pixels_close(dali, data, train, antialias):
    actual, expected = both(data, train=train, antialias=antialias)
    assert_same_batches(actual[1:], expected[1:])
    assert_like_pillow(actual[0], expected[0], dali)


@pytest.mark.parametrize("interpolation", ["nearest", "bicubic"])
def test_other_interpolations(dali, data, interpolation):
    actual, expected = both(data, interpolation=interpolation)
    assert_close_levels(actual[0], expected[0], most=255, mean=0.4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"interpolation": "lanczos"}, "Pillow's lanczos"),
        ({"interpolation": "box"}, "Pillow's box"),
        ({"color": "GRAY"}, "Pillow's gray"),
    ],
)
def test_what_dali_cannot_make_is_left_to_the_native_back_end(dali, data, options, cause):
    with pytest.warns(RuntimeWarning, match=f"goes on with the native back end.*{cause}"):
        loader = ImageLoader(data, 45, 16, seed=1, backend=dali, **options)
    assert loader.backend == "native" and cause in loader.backend_reason
    assert_same_batches(list(loader), list(ImageLoader(data, 45, 16, seed=1, **options)))


@pytest.mark.parametrize(
    "options",
    [{"train": False, "fit": "pad", "pad_color": (9, 99, 199)}, {"scale_jitter": (0.5, 2)}],
)
def test_padding_and_jittered_scales(dali, data, options):
    actual, expected = both(data, **options)
    assert_same_batches(actual[1:], expected[1:])
    assert_close_levels(actual[0], expected[0], most=60, mean=0.6)


@pytest.mark.parametrize("train", [True, False])
def test_exif_orientations_with_flips(dali, tmp_path, train):
    write_images(tmp_path, [path.read_bytes() for path in sorted(ODD.glob("exif_[1-8]_*"))] * 2)
    actual, expected = both(tmp_path, 0, train=train, apply_exif_orientation=True, flip=0.5)
    assert_like_pillow(actual[0], expected[0], dali)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_types_and_layouts(dali, data, dtype, channels_last):
    mean, std = torch.tensor([0.1, 0.5, 0.9]), torch.tensor([0.2, 3, 0.7])
    options = {"size": (9, 14), "seed": 1, "backend": dali, "mean": mean, "std": std}
    ((plain, _),) = ImageLoader(data, 45, dtype=torch.uint8, **options)
    loader = ImageLoader(data, 45, dtype=dtype, channels_last=channels_last, **options)
    ((actual, _),) = loader
    assert loader.stats.fallback_images == 6
    expected = (plain / 255 - mean[:, None, None]) / std[:, None, None]
    torch.testing.assert_close(actual, expected.to(dtype))
    assert actual.is_contiguous(memory_format=torch.channels_last) == channels_last


def test_what_dali_refuses_goes_down_the_chain_in_the_same_batch(dali, tmp_path):
    refused = [encode(texture(50, 40), "GIF"), jpeg(50, 40)[:-2], jpeg(16400, 8)]
    write_images(tmp_path, [jpeg(50, 40), *refused, jpeg(50, 40) + b"trailer"])
    loader = ImageLoader(tmp_path, 5, 16, False, backend=dali)
    ((actual, _),) = loader
    ((expected, _),) = ImageLoader(tmp_path, 5, 16, False, backend="native")
    assert torch.equal(actual[1:4], expected[1:4])
    assert loader.stats.fallback_images == 3
    assert Runtime(0, dali).chain.names == ["dali", "native", "pillow"]


@pytest.fixture
def dali_runs(dali, monkeypatch):
    """Notes each run's pipeline. While `fault` is set, DALI raises as it does without memory."""
    from nvidia.dali import Pipeline

    runs, run = SimpleNamespace(pipelines=[], fault=False), Pipeline.run

    def noted(pipeline, **inputs):
        if bytes(inputs["file"][0]) == trial_image("4:4:4"):
            return run(pipeline, **inputs)
        runs.pipelines.append(pipeline)
        if runs.fault:
            lines = ["Critical error", "encountered:", "out of memory", *["C++ context"] * 4]
            raise RuntimeError("\n".join(lines))
        return run(pipeline, **inputs)

    monkeypatch.setattr(Pipeline, "run", noted)
    return runs


@pytest.mark.parametrize("backend", ["dali", "auto"])
def test_a_lasting_failure_raises_or_ends_dali_for_good(dali_runs, data, backend, monkeypatch):
    entries = [e._replace(needs_gpu=e.name == "cuda", is_exact=True) for e in table.BACKENDS]
    monkeypatch.setattr(table, "BACKENDS", entries)
    options = {"size": 16, "seed": 1, "prefetch": 1}
    loader, dali_runs.fault = ImageLoader(data, 4, backend=backend, **options), True
    expected, batches = list(ImageLoader(data, 4, backend="native", **options)), iter(loader)
    assert loader.backend == "dali"
    with pytest.warns(RuntimeWarning, match="DALI failed on .*out of memory") as caught:
        assert_same_batches([next(batches), next(batches)], expected[:2])
        if backend == "auto":
            assert_same_batches(list(batches), expected[2:])
    assert "DALI failed on a batch" in str(caught[0].message)
    if backend == "auto":
        assert (loader.backend, len(dali_runs.pipelines)) == ("native", 3)
        assert "3 batches in a row: out of memory" in loader.backend_reason
        assert f"native back end: {loader.backend_reason}" in str(caught[-1].message)
        return
    with pytest.raises(RuntimeError, match="3 batches in a row: out of memory"):
        next(batches)
    dali_runs.fault = False
    assert_same_batches([batch[1] for batch in batches], [batch[1] for batch in expected[2:]])


@pytest.fixture
def as_on_a_gpu(dali, monkeypatch):
    """Lets "auto" take DALI's CPU operators."""
    entries = [entry._replace(needs_gpu=entry.name == "cuda") for entry in table.BACKENDS]
    monkeypatch.setattr(table, "BACKENDS", entries)
    monkeypatch.setattr(runtime_module, "_shared", weakref.WeakValueDictionary())
    table._warn_once.cache_clear()


def decoded_by(data, backend):
    records = nn.OFRecordReader(data, 6, part_name_suffix_length=5, num_threads=1)()
    return list(
        nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=1, backend=backend)(records)
    )


def test_auto_takes_dali_for_the_modules_alone(as_on_a_gpu, dali_runs, data):
    assert ImageLoader(data, 8).backend == "native"
    assert_same_batches(decoded_by(data, "auto"), decoded_by(data, "native"))
    assert len(dali_runs.pipelines) == 1


@pytest.mark.parametrize("spoil", ["colours", "window", "sizes", "error"])
def test_a_dali_that_fails_on_the_built_in_image_gets_no_data(
    as_on_a_gpu, data, monkeypatch, spoil
):
    from ofpipe._backends.dali.graph import Graph, fn

    def spoiled(graph):
        if spoil == "error":
            raise RuntimeError("nvJPEG error #8")
        images = decoded(graph)
        if spoil == "sizes":
            return images[1:]
        return fn.cat(images[1:], images[:1]) if spoil == "window" else images[:, :, ::-1]

    decoded = Graph._decoded
    monkeypatch.setattr(Graph, "_decoded", spoiled)
    cause = {"sizes": "other sizes", "error": "error #8"}.get(spoil, "levels off")
    with pytest.warns(RuntimeWarning, match=f"goes on without its dali back end.*{cause}"):
        assert_same_batches(decoded_by(data, "auto"), decoded_by(data, "native"))
    with pytest.raises(RuntimeError, match=f"backend='dali' cannot run.*{cause}"):
        ImageLoader(data, 8, backend="dali")


def test_torch_running_out_of_memory_is_no_failure_of_dali(dali, data, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    options = {"size": 16, "seed": 1, "backend": dali}
    expected, loader = list(ImageLoader(data, 8, **options)), ImageLoader(data, 8, **options)
    batches = iter(loader)
    with monkeypatch.context() as patch:
        patch.setattr(Output, "write", exhausted)
        for _ in range(4):
            with pytest.raises(torch.OutOfMemoryError):
                next(batches)
    assert_same_batches(list(batches), expected)


def test_failures_with_good_batches_between_them_never_end_dali(dali_runs):
    runtime, images = Runtime(2, "dali"), checked_images([jpeg(40, 30)])
    for _ in range(4):
        dali_runs.fault = True
        with pytest.warns(RuntimeWarning, match="DALI failed"):
            assert decode_windows(runtime, images, plan.whole_windows).fallbacks
        dali_runs.fault = False
        assert not decode_windows(runtime, images, plan.whole_windows).fallbacks


def test_dali_gets_few_threads_on_a_large_host(dali_runs):
    decode_windows(Runtime(100, "dali"), checked_images([jpeg(40, 30)]), plan.whole_windows)
    assert [pipeline.num_threads for pipeline in dali_runs.pipelines] == [16]


def test_where_windows_crash_whole_images_are_cropped(dali_runs, tmp_path, monkeypatch):
    assert not crash_of(None, DaliOptions(), decodes_windows=True)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, nvidia.dali.fn as fn\n"
        "fn.decoders.image_slice = lambda *_, **__: os.kill(os.getpid(), 11)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    runtime = Runtime(2, "dali", "cpu", DaliOptions(hw_decoder_load=0.5))
    runtime.chain.backends[0]._probe()  # which by itself it does only for a GPU
    assert "died of signal 11" in runtime.chain.backends[0].detail

    def decode(runtime, images):
        return decode_windows(runtime, images, lambda sizes: [[3, 2, 20, 10]] * len(sizes))

    images = checked_images([jpeg(40, 30, seed) for seed in range(64)])
    actual, expected = (decode(each, images) for each in (runtime, Runtime(0)))
    assert not actual.fallbacks
    assert_same_batches(actual.outputs[0].ragged(), expected.outputs[0].ragged())
    assert b"ImageSlice" not in dali_runs.pipelines[0].serialize()
    liar = images[0]._replace(data=b"\xff\xd8 no header \xff\xd9")
    for _ in range(10):
        with pytest.warns(RuntimeWarning, match="DALI failed"):
            assert list(decode(runtime, [*images[:-1], liar]).errors) == [63]


def test_a_batch_that_dali_fails_on_is_saved_and_the_next_is_right(dali):
    runtime = Runtime(2, dali)

    def decode(images):
        batch = decode_windows(runtime, images, lambda sizes: [[3, 2, 20, 10]] * len(sizes))
        return batch, torch.stack(batch.outputs[0].ragged())

    images = checked_images([jpeg(40, 30, seed) for seed in range(64)])
    _, expected = decode(images)
    # A header that got past inspection: from 32 images on, that can crash an unguarded decoder.
    liar = images[0]._replace(data=b"\xff\xd8 no header \xff\xd9")
    for _ in range(10):
        with pytest.warns(RuntimeWarning, match="DALI failed"):
            batch, pixels = decode([*images[:-1], liar])
        assert list(batch.errors) == [63]
        assert torch.equal(pixels[:-1], expected[:-1])
    batch, pixels = decode(images[::-1])
    assert batch.fallbacks == {}
    assert torch.equal(pixels, expected.flip(0))


def test_a_window_past_the_image_is_clamped_before_the_decoder_sees_it(dali):
    from ofpipe._backends.dali.graph import Graph

    file, graph = jpeg(40, 30), Graph(PixelFormat(), None, DaliOptions(), on_gpu=False)
    crops = plan.window_crops(np.int32([[30, 20, 50, 50], [90, 70, 5, 5]]))
    (outputs,) = graph.define(2, 1, None).run(**graph.inputs([file] * 2, crops))
    whole = np.asarray(pillow_image(file))
    assert np.array_equal(outputs[0], whole[20:, 30:])
    assert np.array_equal(outputs[1], whole[29:, 39:])


def test_the_version_is_that_of_the_nvjpeg_that_is_loaded(dali):
    """torchvision brings an older one under the same name."""
    code = """
        import ctypes, sys
        if sys.argv[1:]:
            ctypes.CDLL(sys.argv[1])
        from ofpipe._backends.dali.graph import nvjpeg_version
        print(*nvjpeg_version(), sep=".", end=".")
    """
    (bundled,) = [f.locate() for f in metadata.files("torchvision") if "libnvjpeg" in f.name]
    assert metadata.version("nvidia-nvjpeg").startswith(run_python(code).stdout or "nothing")
    assert run_python(code, bundled).stdout == "13.0."


def test_the_child_tries_the_nvjpeg_that_its_parent_has(dali, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, sys\n"
        "def report():\n"
        "    print(*sys.modules['ofpipe._backends.dali.graph'].nvjpeg_version(), file=log)\n"
        "    log.close()\n"
        f"log = open({str(tmp_path / 'versions')!r}, 'a')\n"
        "atexit.register(report)\n"
    )
    code = """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1])
        from ofpipe._backends.dali.trial import DaliOptions, crash_of
        print(crash_of(None, DaliOptions(), True), end="")
    """
    (bundled,) = [f.locate() for f in metadata.files("torchvision") if "libnvjpeg" in f.name]
    result = run_python(code, bundled, env={"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, result.stdout) == (0, "")
    assert (tmp_path / "versions").read_text() == "13 0\n" * 2


@pytest.mark.parametrize(
    ("version", "smooths"), [((13, 1), False), ((13, 2), True), ((14, 0), True), ((0,), False)]
)
def test_the_gpu_smooths_chroma_only_where_nvjpeg_can(dali, monkeypatch, version, smooths):
    from ofpipe._backends.dali import graph as dali_graph

    def options_of(graph):
        graph.define(1, 1, None)
        return calls.pop()["jpeg_fancy_upsampling"]

    calls, decoder = [], dali_graph.fn.decoders.image_slice
    monkeypatch.setattr(dali_graph, "nvjpeg_version", lambda: version)
    monkeypatch.setattr(
        dali_graph.fn.decoders, "image_slice", lambda *a, **k: calls.append(k) or decoder(*a, **k)
    )
    assert options_of(dali_graph.Graph(PixelFormat(), None, DaliOptions(), True)) == smooths
    assert options_of(dali_graph.Graph(PixelFormat(), None, DaliOptions(), False))


@pytest.mark.parametrize("color", ["RGB", "BGR", "GRAY"])
def test_ragged_windows_of_the_modules(dali, data, color, monkeypatch):
    by_pillow, load = [], pillow_files.load
    monkeypatch.setattr(pillow_files, "load", lambda *a: by_pillow.append(a) or load(*a))
    records = nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    actual, expected = (
        nn.OFRecordImageDecoderRandomCrop("encoded", color, random_seed=1, backend=name)(records)
        for name in (dali, "pillow")
    )
    assert_same_batches(list(actual), list(expected))
    assert len(by_pillow) == 16 + 3 * (color == "GRAY")  # there a PNG becomes a PGM first


@pytest.mark.parametrize("resampling", [None, Resampling(), Resampling("bicubic", False)])
@pytest.mark.parametrize("windows", [True, False])
def test_the_gpu_graph_is_defined_with_the_options(dali, resampling, windows):
    from ofpipe._backends.dali.graph import Graph

    def serialized(**options):
        graph = Graph(
            PixelFormat(dtype="float16"), resampling, DaliOptions(**options), True, windows
        )
        return graph.define(256, 4, None).serialize()

    assert b"mixed" in serialized()
    assert b"preallocate_width_hint" in serialized()
    assert np.float32(0.123).tobytes() in serialized(hw_decoder_load=0.123)
    assert np.float32(0.123).tobytes() not in serialized()
    with pytest.raises(ValueError, match="hw_decoder_load"):
        DaliOptions(hw_decoder_load=65)


def test_dali_is_imported_only_on_demand_and_its_absence_is_explained(data):
    code = """
        import sys, ofpipe, ofpipe.nn, torch
        loader = ofpipe.ImageLoader(sys.argv[1], 8, 8)
        next(iter(loader))
        print(loader.backend, "nvidia.dali" in sys.modules, torch.cuda.is_initialized())
        sys.modules["nvidia.dali"] = None  # as if it were not installed
        ofpipe.ImageLoader(sys.argv[1], 8, backend="dali")
    """
    result = run_python(code, data)
    assert result.stdout == "native False False\n"
    assert "backend='dali' cannot run" in result.stderr
    assert "pip install 'nvidia-dali-cuda130" in result.stderr


def test_a_device_that_is_not_there_is_refused(data):
    with pytest.raises(RuntimeError, match="cuda:99.*CUDA devices"):
        ImageLoader(data, 8, device="cuda:99")
    with pytest.raises(ValueError, match="device"):
        ImageLoader(data, 8, device="gpu")


def test_exit_is_clean_while_dali_is_at_work(dali, tmp_path):
    write_images(tmp_path, [jpeg(500, 400)])
    code = """
        import atexit, sys, threading, time, ofpipe
        ofpipe.OFRecordDataset(sys.argv[1])
        atexit.register(time.sleep, 1)  # after DALI's handler, and before ofpipe's first one
        from nvidia.dali import Pipeline
        options = dict(backend="dali", num_threads=1, subset=[0] * 2000)
        loader = ofpipe.ImageLoader(sys.argv[1], 290, **options)
        is_at_third_batch, files, run = threading.Event(), [], Pipeline.run
        def counted(pipeline, **inputs):
            files.extend(inputs["file"])
            if len(files) > 2 * 290:
                is_at_third_batch.set()
            return run(pipeline, **inputs)
        Pipeline.run = counted
        batches = iter(loader)
        next(batches)
        assert is_at_third_batch.wait(60)  # which is then too late to be cancelled
    """
    result = run_python(code, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
