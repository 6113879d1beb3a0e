"""A back end or a kind of source is one class and one line, as docs/architecture.md says."""

import sys

import numpy as np
import pytest
from support import assert_same_batches

from ofpipe import DataError, ImageLoader
from ofpipe._backends import table
from ofpipe._backends.interface import Backend
from ofpipe._backends.pillow.resize import apply_crop
from ofpipe._base.encoded import EncodedImage
from ofpipe._sources import kinds
from ofpipe._sources.interface import StoredSource
from ofpipe._sources.samples import SampleTable, Status, indices_of

OPTIONS = {"size": 12, "seed": 1, "fields": (), "with_index": True}


class WideOnly(Backend):
    merit = "it is new"

    def __init__(self, resources):
        pass

    def decode(self, samples, outputs, to_rgb):
        for i in indices_of(samples.open_in_memory() & (samples.size[:, 0] > 100)):
            row, image = samples.row[i], to_rgb.decode(samples.encoded_image(i).data)
            for output in outputs:
                output.put(row, apply_crop(image, output.crops[row].tolist(), output.resampling))
            samples.status[i] = Status.DONE


class Blobs(StoredSource):
    def __init__(self, blobs):
        self.dataset, self.name, self.size = blobs, "blobs", sum(map(len, blobs))
        self.first_samples = np.array([0, len(blobs)])

    def locate(self, numbers, needs):
        samples = SampleTable(numbers)
        for i, number in enumerate(numbers):
            samples.set_image(i, EncodedImage(self.dataset[number]))
        return samples

    def fingerprint(self):
        return f"{len(self)} blobs"

    def _named(self, samples, i, cause):
        return DataError(cause, filename=f"blob {samples.numbers[i]}")


def test_a_new_back_end(data, monkeypatch):
    entry = table.BackendEntry("wide", "wide:WideOnly")
    monkeypatch.setitem(sys.modules, "wide", sys.modules[__name__])
    monkeypatch.setattr(table, "BACKENDS", [entry, *table.BACKENDS])
    loader = ImageLoader(data, 8, **OPTIONS)
    assert (loader.backend, loader.backend_reason) == ("wide", "it is new")
    assert_same_batches(list(loader), list(ImageLoader(data, 8, backend="pillow", **OPTIONS)))
    assert 0 < loader.stats.fallback_images < 45


def test_a_new_kind_of_source(data, images, monkeypatch):
    def open_source(data, *_):
        return Blobs(data) if isinstance(data, list) and isinstance(data[0], bytes) else None

    monkeypatch.setattr(kinds, "KINDS", [open_source, *kinds.KINDS])
    assert_same_batches(*(list(ImageLoader(each, 8, **OPTIONS)) for each in (images, data)))
    with pytest.raises(DataError, match="blob 1: empty"):
        list(ImageLoader([images[0], b""], 8, **OPTIONS))
    with pytest.raises(ValueError, match="no field 'class/label'"):
        ImageLoader(images, 8)
