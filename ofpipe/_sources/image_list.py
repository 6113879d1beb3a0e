"""The source for image files that are in memory already."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ofpipe._base.encoded import EncodedImage
from ofpipe._base.errors import DataError
from ofpipe._sources.interface import Needs, Source
from ofpipe._sources.samples import Integers, Samples


class ImageList(Source):
    """`name` makes the error for an image's number and a cause."""

    def __init__(
        self,
        images: Sequence[EncodedImage],
        name: Callable[[int, str], DataError] = lambda _, cause: DataError(cause),
    ) -> None:
        self.images, self._name = list(images), name

    def locate(self, numbers: Integers, needs: Needs) -> Samples:
        samples = Samples(numbers)
        images = [self.images[number] for number in numbers.tolist()]
        samples.image[:] = [samples.add_buffer(image.data) for image in images]
        samples.seek_points[:] = [samples.add_buffer(image.seek_points) for image in images]
        facts = np.array([(image.width, image.height, image.orientation) for image in images])
        samples.size[:], samples.orientation[:] = facts[:, :2], facts[:, 2]
        return samples

    def _named(self, samples: Samples, i: int, cause: str) -> DataError:
        return self._name(int(samples.numbers[i]), cause)


def images_of_records(records: Sequence[Any], key: str) -> ImageList:
    """Takes Records, or anything with their methods `image` and `error`."""
    images = [record.image(key) for record in records]
    return ImageList(images, lambda number, cause: records[number].error(cause))
