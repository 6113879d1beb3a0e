"""Each way to write a dataset gives torch's batches, and keeps its images on the fast way."""

import pytest
from support import SUBSAMPLINGS, jpeg, tool
from support.loaders import assert_as_torch, with_timms_dataset

styles = tool("../benchmarks/styles")
# The benchmark checks those that need albumentations.
NAMES = sorted(set(styles.STYLES) - {"opencv_and_albumentations", "arrays_with_masks"})
EXITS = {
    "crop_through_an_array": "numpy.array",
    "image_and_mask": "Image.resize",
    "pasted_for_a_processor": "Image.paste",
    "passes_over_broken_files": "an unusual or damaged JPEG",
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for n in range(10):
        (folder / f"{n}.jpg").write_bytes(jpeg(330 + 17 * n, 420 - 13 * n, n, SUBSAMPLINGS[n % 5]))
    return sorted(folder.iterdir())


@with_timms_dataset
@pytest.mark.parametrize("name", NAMES)
def test_a_style(name, photos, tmp_path, workers):
    dataset, extra = styles.STYLES[name](photos, tmp_path)
    options = {"batch_size": 4, "shuffle": True, "num_workers": workers} | extra
    stats = assert_as_torch(dataset, epochs=2, slack=styles.SLACK.get(name, 0), **options).stats
    exits = {place.call for place in stats.exits}
    if name == "shards_that_batch_themselves" and not workers:
        exits.remove("keeping a Pillow image")  # its generators hold each batch's last one
    assert exits == ({EXITS[name]} if name in EXITS else set())
    assert stats.images >= 16 or name == "tensors_from_the_start"
