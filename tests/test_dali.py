"""The DALI back end on DALI's CPU operators, and the code that carries batches to a device."""

import numpy as np
import pytest
import torch
from support import (
    ODD,
    assert_close_levels,
    assert_like_pillow,
    assert_same_batches,
    encode,
    jpeg,
    run_python,
    texture,
    write_images,
)

from ofpipe import DaliOptions, ImageLoader, nn
from ofpipe._backends.canvas import HostCanvas, PixelFormat
from ofpipe._backends.choice import choose
from ofpipe._backends.device_canvas import UploadCanvas
from ofpipe._backends.interface import Resampling
from ofpipe._plan import crops as plan
from ofpipe._records.record import EncodedImage

pytestmark = pytest.mark.filterwarnings("error:DALI failed")


def both(data, **options):
    options = {"size": (40, 56), "seed": 2, "with_window": True, "dtype": torch.uint8} | options
    return [
        next(iter(ImageLoader(data, 45, backend=name, **options))) for name in ("dali", "pillow")
    ]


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


@pytest.mark.parametrize("train", [True, False])
def test_exif_orientations_with_flips(dali, tmp_path, train):
    write_images(tmp_path, [path.read_bytes() for path in sorted(ODD.glob("exif_[1-8]_*"))] * 2)
    actual, expected = both(tmp_path, train=train, apply_exif_orientation=True, flip=0.5)
    assert_like_pillow(actual[0], expected[0], dali)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_types_and_layouts(dali, data, dtype, channels_last):
    mean, std = torch.tensor([0.1, 0.5, 0.9]), torch.tensor([0.2, 3, 0.7])
    options = {"size": (9, 14), "seed": 1, "backend": dali, "mean": mean, "std": std}
    ((plain, _),) = ImageLoader(data, 45, dtype=torch.uint8, **options)
    ((actual, _),) = ImageLoader(data, 45, dtype=dtype, channels_last=channels_last, **options)
    expected = (plain / 255 - mean[:, None, None]) / std[:, None, None]
    torch.testing.assert_close(actual, expected.to(dtype))
    assert actual.is_contiguous(memory_format=torch.channels_last) == channels_last


def test_what_dali_refuses_goes_to_pillow_in_the_same_batch(dali, tmp_path):
    refused = [encode(texture(50, 40), "GIF"), jpeg(50, 40)[:-2], jpeg(16400, 8)]
    write_images(tmp_path, [jpeg(50, 40), *refused, jpeg(50, 40) + b"trailer"])
    loader = ImageLoader(tmp_path, 5, 16, False, backend=dali)
    ((actual, _),) = loader
    ((expected, _),) = ImageLoader(tmp_path, 5, 16, False, backend="pillow")
    assert torch.equal(actual[1:4], expected[1:4])
    assert loader.stats.fallback_images == 3


def test_a_batch_that_dali_fails_on_is_saved_and_the_next_is_right(dali):
    backend = choose(dali, 2).backend

    def decode(images):
        crops = plan.window_crops(np.tile(np.int32([3, 2, 20, 10]), (len(images), 1)))
        canvas = backend.canvas(crops[:, plan.OUTPUT], PixelFormat())
        return backend.decode(
            images, crops, Resampling(), canvas, np.arange(len(images))
        ), canvas.dense()

    images = [EncodedImage(jpeg(40, 30, seed)) for seed in range(64)]
    assert backend.inspect(images, False) == {}
    _, expected = decode(images)
    # A header that got past inspection: from 32 images on, that can crash an unguarded decoder.
    liar = EncodedImage(b"\xff\xd8 no header \xff\xd9", 40, 30, 1, images[0].seek_points)
    for _ in range(10):
        with pytest.warns(RuntimeWarning, match="DALI failed"):
            outcome, pixels = decode([*images[:-1], liar])
        assert list(outcome.failures) == [63]
        assert torch.equal(pixels[:-1], expected[:-1])
    outcome, pixels = decode(images[::-1])
    assert outcome.fallbacks == []
    assert torch.equal(pixels, expected.flip(0))


@pytest.mark.parametrize("color", ["RGB", "BGR", "GRAY"])
def test_ragged_windows_of_the_modules(dali, data, color):
    records = nn.OFRecordReader(data, 16, part_name_suffix_length=5)()
    actual, expected = (
        nn.OFRecordImageDecoderRandomCrop("encoded", color, random_seed=1, backend=name)(records)
        for name in (dali, "pillow")
    )
    assert_same_batches(list(actual), list(expected))


@pytest.mark.parametrize("resampling", [None, Resampling(), Resampling("bicubic", False)])
def test_the_gpu_graph_is_defined_with_the_options(dali, resampling):
    from ofpipe._backends.dali_graph import Graph

    def serialized(**options):
        graph = Graph(PixelFormat(dtype="float16"), resampling, DaliOptions(**options), on_gpu=True)
        return graph.define(256, 4, None).serialize()

    assert b"mixed" in serialized()
    assert b"preallocate_width_hint" in serialized()
    assert np.float32(0.123).tobytes() in serialized(hw_decoder_load=0.123)
    assert np.float32(0.123).tobytes() not in serialized()
    with pytest.raises(ValueError, match="hw_decoder_load"):
        DaliOptions(hw_decoder_load=65)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_normalizing_after_the_upload_gives_the_same_bits(dtype, channels_last):
    form = PixelFormat("BGR", dtype, channels_last).normalized([0.1, 0.5, 0.9], [0.2, 3, 0.7])
    for sizes, take in ([(7, 5)] * 3, "dense"), ([(7, 5), (2, 9)], "ragged"):
        canvases = [
            UploadCanvas(np.int32(sizes), form, "cpu"),
            HostCanvas(np.int32(sizes), form, lambda size: np.empty(size, np.uint8)),
        ]
        for canvas in canvases:
            for row, size in enumerate(sizes):
                canvas.put(row, np.asarray(texture(*size, seed=row)))
        assert_same_batches(*(getattr(canvas, take)() for canvas in canvases))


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
        import atexit, sys, time, ofpipe
        ofpipe.OFRecordDataset(sys.argv[1])
        atexit.register(time.sleep, 1)  # after DALI's handler, and before ofpipe's first one
        options = dict(backend="dali", num_threads=1, subset=[0] * 2000)
        loader = ofpipe.ImageLoader(sys.argv[1], 290, **options)
        batches = iter(loader)
        next(batches)
        time.sleep(0.1)  # until the next batch is past the point where it can be cancelled
    """
    result = run_python(code, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
