"""Makes a source of image files that are in memory already."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError
from ofpipe._sources.interface import Needs, Source
from ofpipe._sources.samples import Integers, SampleTable

Naming = Callable[[int, str], DataError]  # makes an error from a position in the list and a cause


class ImageList(Source):
    def __init__(self, samples: SampleTable, name: Naming) -> None:
        self.samples, self._name = samples, name

    def locate(self, numbers: Integers, needs: Needs) -> SampleTable:
        return self.samples.copy(numbers, numbers)

    def _named(self, samples: SampleTable, i: int, cause: str) -> DataError:
        return self._name(int(samples.numbers[i]), cause)


def list_of(
    images: Sequence[EncodedImage], name: Naming = lambda _, cause: DataError(cause)
) -> ImageList:
    samples = SampleTable(np.arange(len(images)))
    for i, image in enumerate(images):
        samples.set_image(i, image)
    return ImageList(samples, name)


def images_of_records(records: Sequence[Any], key: str) -> ImageList:
    """Lists the images of Records, or of anything with their methods `image` and `error`."""
    images = [record.image(key) for record in records]
    return list_of(images, lambda i, cause: records[i].error(cause))
