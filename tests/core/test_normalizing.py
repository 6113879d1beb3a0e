"""Normalized values are torchvision's, bit for bit, and any other table is followed too."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import jpeg
from torchvision import transforms
from torchvision.transforms import v2

from ofpipe._backends.device_output import looked_up
from ofpipe._backends.formats import PixelFormat
from ofpipe._backends.native import core_format
from ofpipe._base.encoded import EncodedImage
from ofpipe._pipeline.batches import load_batch
from ofpipe._pipeline.runtime import Runtime
from ofpipe._pipeline.spec import OutputSpec, Spec
from ofpipe._sources.image_list import list_of

LEVELS = torch.arange(256, dtype=torch.uint8).expand(3, 1, 256)
SCALINGS = {
    "ToTensor": lambda: transforms.ToTensor()(Image.fromarray(LEVELS.permute(1, 2, 0).numpy())),
    "ToDtype": lambda: v2.ToDtype(torch.float32, scale=True)(LEVELS),
    "float": LEVELS.float,
}
ANY_TABLE = np.random.default_rng(0).normal(size=(3, 256))


def means_and_stds(top):
    rng = np.random.default_rng(0)
    yield from [([0, 0, 0], [1, 1, 1]), ([0.5, 0, 1], [0.5, 255, 1 / 255])]
    for _ in range(200):
        yield (top * rng.uniform(0, 1, 3)).tolist(), (top * rng.uniform(0.01, 2, 3)).tolist()


def test_the_table_of_a_mean_and_std_is_torchvisions():
    for mean, std in means_and_stds(1):
        expected = transforms.Normalize(mean, std)(SCALINGS["ToTensor"]())
        assert PixelFormat().normalized(mean, std).table.tobytes() == expected.numpy().tobytes()


@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_core_computes_the_usual_tables(scaling):
    scaled = SCALINGS[scaling]()
    for mean, std in means_and_stds(scaled.max().item()):
        table = transforms.Normalize(mean, std)(scaled)[:, 0].numpy()
        assert core_format(PixelFormat().with_table(table)).has_formulas


def test_one_bit_in_one_value_makes_the_core_look_values_up():
    table = PixelFormat().normalized([0.4], [0.2]).table.copy()
    table.view(np.uint32)[2, 100] ^= 1
    assert not core_format(PixelFormat().with_table(table)).has_formulas


def test_a_table_must_be_finite():
    with pytest.raises(ValueError, match="not finite"):
        core_format(PixelFormat().with_table(np.full(256, np.inf)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("color", ["RGB", "BGR", "GRAY"])
def test_images_get_the_values_of_the_table(backend, kernels, dtype, channels_last, color):
    source = list_of([EncodedImage(jpeg(width, 20, noise=255)) for width in (1, 7, 61, 64)])
    runtime = Runtime(0, backend)

    def load(form):
        batch = load_batch(runtime, Spec((OutputSpec(format=form),)), source, np.arange(4))
        return batch.or_raise().outputs[0].ragged()

    plain = PixelFormat(color, dtype, channels_last)
    for form in plain.with_table(ANY_TABLE), plain.normalized([0.1, 0.5, 0.9], [0.2, 3, 0.7]):
        table = torch.tensor(form.table).to(getattr(torch, dtype))
        channels = torch.arange(form.channels).view(-1, *[] if channels_last else [1, 1])
        samples = load(PixelFormat(color, "uint8", channels_last))
        for actual, image in zip(load(form), samples, strict=True):
            assert torch.equal(actual, table[channels, image.long()])
            assert torch.equal(actual, looked_up(image, form))
