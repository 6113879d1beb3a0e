"""What the recorded cases do not reach: odd sizes, every kernel level, and bad input."""

import numpy as np
import pytest
import torch
from support import assert_close_levels, assert_same_batches, pillow_image, texture
from torch.nn.functional import interpolate
from torch.utils._python_dispatch import TorchDispatchMode

import ofpipe
from ofpipe import _core, nn


def textured(width, height, channels=3):
    pixels = torch.from_numpy(np.array(texture(width, height, noise=90)))
    return torch.cat([pixels, pixels.flip(0)], 2)[:, :, :channels]  # not contiguous


def with_and_without_the_core(run, monkeypatch):
    ours = run()
    monkeypatch.setattr(_core, "missing_reason", "this test hides it")
    assert_same_batches(ours, run())


@pytest.mark.parametrize("method", ["auto", "bilinear", "bicubic", "area", "nn"])
def test_the_core_resizes_exactly_as_torch_does(kernels, method, monkeypatch):
    sizes = [(1, 1), (2, 70), (33, 20), (66, 40), (99, 40), (47, 31), (120, 9), (400, 61)]
    batches = {c: [textured(*size, c) for size in sizes] for c in (1, 3, 4, 5)}

    def run():
        return [
            nn.image.Resize(target, channels=c, interpolation_type=method)(images)[0]
            for c, images in batches.items()
            for target in [(33, 20), (1, 1)]
        ]

    with_and_without_the_core(run, monkeypatch)


@pytest.mark.parametrize(
    "options", [{"target_size": (20, 16)}, {"target_size": 20, "keep_aspect_ratio": True}]
)
@pytest.mark.parametrize("method", ["auto", "bilinear", "bicubic"])
def test_torch_resizes_images_in_groups(method, options):
    """On a GPU each call is a launch, which costs more than its work."""

    class Counted(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.calls += not function.is_view
            return function(*args, **kwargs or {})

    images = [textured(21 + i % 9, 31 - i % 7).float() for i in range(64)]
    resize = nn.image.Resize(interpolation_type=method, dtype=torch.float32, **options)
    with Counted() as counted:
        together = resize(images)[0]
    assert counted.calls < 5 * len(images)
    assert_same_batches(list(together), [resize([image])[0][0] for image in images])


def test_gradients_pass_through_resizing():
    images = [textured(21 + i, 31 - i).float().requires_grad_() for i in range(3)]
    resize = nn.image.Resize((20, 16), dtype=torch.float32, interpolation_type="bilinear")
    resize(images)[0].sum().backward()
    assert [round(image.grad.sum().item()) for image in images] == [20 * 16 * 3] * 3


def test_whole_ratios_give_the_mean_of_each_box():
    image = textured(99, 40)
    means = image.reshape(20, 2, 33, 3, 3).double().mean((1, 3))
    assert (nn.image.Resize((33, 20))([image])[0][0] - means).abs().max() <= 0.5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_the_core_normalizes_exactly_as_torch_does(kernels, dtype, layout, monkeypatch):
    def run():
        return [
            nn.CropMirrorNormalize(color, layout, 5, width, 1, 0.7, mean, [58.4], dtype)(
                [textured(w, 9, len(mean)) for w in (41, 50, 130)], torch.tensor([1, 0, 2])
            )
            for color, mean in [("RGB", [123.7, 116.8, 103.9]), ("GRAY", [99.1])]
            for width in (1, 7, 8, 9, 40, 41)
        ]

    assert run()[0].dtype == dtype
    with_and_without_the_core(run, monkeypatch)


@pytest.mark.parametrize("width", [224, 200])  # rows of whole cache lines, or not
def test_a_batch_that_is_written_past_the_cache(width):
    batch = torch.stack([textured(width, 224, 3)] * 20)
    normalize = nn.CropMirrorNormalize("RGB", mean=[123.7, 116.8, 103.9], std=[58.4])
    mirror = torch.arange(20) % 2
    assert torch.equal(
        normalize(batch, mirror), normalize(batch[:2], mirror[:2]).repeat(10, 1, 1, 1)
    )


@pytest.mark.parametrize("missing_reason", [None, "this test hides it"])
def test_a_crop_follows_float32_where_it_skips_a_column(missing_reason, monkeypatch):
    monkeypatch.setattr(_core, "missing_reason", missing_reason)
    image, position = textured(50, 4), np.nextafter(np.float32(0.5), np.float32(0))
    columns = [int(np.float32(10) * position + np.float32(j)) for j in range(40)]
    assert columns[-1] - columns[0] == 40
    crop = nn.CropMirrorNormalize("RGB", "NHWC", 4, 40, 0, float(position))
    assert crop([image], [1])[0].equal(image[:, columns[::-1]].float())


def test_the_fused_decoder_resizes_its_windows(data, images, backend):
    files = nn.OFRecordBytesDecoder("encoded")(nn.OFRecordReader(data, 14, 1, "part-", 5)())
    decoder = nn.OFRecordImageGpuDecoderRandomCropResize(40, 28, backend=backend)
    batch = decoder(files)
    assert (batch.dtype, batch.shape) == (torch.uint8, (14, 28, 40, 3))
    for file, ours, (x, y, w, h) in zip(images, batch, decoder.last_windows.tolist(), strict=False):
        window = torch.tensor(np.array(pillow_image(file)))[None, y : y + h, x : x + w]
        resized = interpolate(window.permute(0, 3, 1, 2).float(), (28, 40), mode="bilinear")
        assert_close_levels(ours, resized[0].permute(1, 2, 0).round(), most=1)
    assert batch.equal(nn.OFRecordImageGpuDecoderRandomCropResize(40, 28, backend=backend)(files))


def test_changed_bytes_are_decoded_as_they_are_now(data):
    files = nn.OFRecordBytesDecoder("encoded")(nn.OFRecordReader(data, 3, 1, "part-", 5)())
    expected = nn.image.decode()(files)
    files.reverse()
    assert_same_batches(nn.image.decode()(files), expected[::-1])
    files[0][:4] = 0
    with pytest.raises(ofpipe.DataError, match="record 2, photo2.jpg: not an image"):
        nn.image.decode()(files)


def test_a_side_never_shrinks_to_nothing():
    resize = nn.image.Resize(10, keep_aspect_ratio=True, resize_side="longer")
    assert resize([textured(300, 2)])[2].tolist() == [[10, 1]]


IMAGE = torch.zeros(8, 6, 3, dtype=torch.uint8)
LONG = torch.zeros(1, 60_000, 1, dtype=torch.uint8)
RAW = nn.OFRecordRawDecoder("x", (2,), torch.int32, dim1_varying_length=True)
REFUSALS = {
    "width, height.*not 224": lambda: nn.image.Resize(224),
    "one integer": lambda: nn.image.Resize((2, 2), keep_aspect_ratio=True),
    "min_size <= target_size": lambda: nn.image.Resize(8, 9, keep_aspect_ratio=True),
    "channels=1, but image 0": lambda: nn.image.Resize((2, 2), channels=1)([IMAGE]),
    "not torch.int32": lambda: nn.image.Resize((2, 2))([IMAGE.int()]),
    "max_image_pixels": lambda: nn.image.Resize(800, keep_aspect_ratio=True)([LONG]),
    "image 1 is torch.float32": lambda: nn.image.Resize((2, 2))([IMAGE, IMAGE.float()]),
    "empty batch": lambda: nn.image.Resize((2, 2))([]),
    r"image 0 has \(6, 3\)": lambda: nn.image.Resize((2, 2))(IMAGE),
    "take its first element": lambda: nn.CropMirrorNormalize()(nn.image.Resize((2, 2))([IMAGE])),
    "takes uint8": lambda: nn.CropMirrorNormalize()(IMAGE[None].float()),
    r"mirror must have shape \(1,\)": lambda: nn.CropMirrorNormalize()(IMAGE[None], [0, 1]),
    "means 1 channels": lambda: nn.CropMirrorNormalize("GRAY")(IMAGE[None]),
    "std must not be 0": lambda: nn.CropMirrorNormalize(std=[1, 0, 1]),
    "crop_pos_x must be from 0 to 1": lambda: nn.CropMirrorNormalize(crop_pos_x=1.5),
    "flip_code must be one of": lambda: nn.image.flip()([IMAGE], torch.tensor([4])),
    "has 3 channels, but mean": lambda: nn.image.normalize([1, 1], [0, 0])([IMAGE]),
    "does not fit": lambda: nn.image.batch_align((8, 4, 3), torch.uint8, 4)([IMAGE]),
    "item 1 of the batch.*has 3 values": lambda: RAW([{"x": [1]}, {"x": [1, 2, 3]}]),
    "holds nan": lambda: RAW([{"x": [float("nan")]}]),
    "numbers or bytes": lambda: RAW([{"x": "text"}]),
    "a collate_fn gets it, not dict": lambda: RAW({"x": [1, 2]}),
    "OFRecordBytesDecoder first": lambda: nn.image.decode()([{"encoded": b"x"}]),
    "backend must be one of": lambda: nn.image.decode(backend="opencv"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_explained(message):
    with pytest.raises(
        (ValueError, TypeError, NotImplementedError, ofpipe.DataError), match=message
    ):
        REFUSALS[message]()


@pytest.mark.parametrize(("mean", "std"), [(0.5, 0.25), (0.5, 1), (0, 0.25), (0.5, 58), (124, 0.2)])
def test_a_mean_or_std_for_pixels_up_to_1_is_refused(mean, std):
    for make in nn.CropMirrorNormalize, nn.image.normalize:
        with pytest.raises(ValueError, match="multiply .* by 255") as caught:
            make(mean=[mean], std=[std])(IMAGE[None])
        assert ("mean" in str(caught.value), "std" in str(caught.value)) == (mean == 0.5, std < 1)
    (floats,) = nn.image.normalize([std], [mean])([IMAGE / 255])  # floats may have either scale
    torch.testing.assert_close(floats, (IMAGE / 255 - mean) / std)
