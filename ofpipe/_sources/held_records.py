"""Records that were read once, for several steps that each take another feature."""

from functools import cached_property

from ofpipe._records.record import Record
from ofpipe._sources.image_list import ImageList
from ofpipe._sources.interface import Column, Needs
from ofpipe._sources.ofrecord import OFRecordSource, unless_bad
from ofpipe._sources.samples import Integers, Samples


class HeldRecords:
    """Raises at the first bad record."""

    def __init__(self, source: OFRecordSource, samples: Samples) -> None:
        self._source, self._samples = source, samples
        self._check(samples)

    @classmethod
    def read(cls, source: OFRecordSource, numbers: Integers) -> "HeldRecords":
        return cls(source, source.locate(numbers, Needs(images=False)))

    def __len__(self) -> int:
        return len(self._samples)

    def some(self, rows: slice) -> "HeldRecords":
        return HeldRecords(self._source, self._samples.copy(self._samples.numbers[rows], rows))

    @cached_property
    def records(self) -> list[Record]:
        return list(map(unless_bad, self._source.records_of(self._samples)))

    def column(self, key: str) -> Column:
        return self._source.columns(self._samples, [key])[0]

    def images(self, key: str) -> ImageList:
        samples = self._samples.copy(self._samples.numbers, slice(None))
        self._source.find_images(samples, key)
        self._check(samples)
        return ImageList(samples, lambda i, cause: self.records[i].error(cause))

    def _check(self, samples: Samples) -> None:
        if failed := samples.failed():
            raise self._source.error(samples, failed[0])
