"""All that stays the same for an epoch's batches."""

from collections.abc import Sequence
from dataclasses import dataclass

from ofpipe._backends.canvas import PixelFormat
from ofpipe._backends.interface import Backend, Resampling
from ofpipe._base.threads import Workers
from ofpipe._loader.fields import Field
from ofpipe._loader.streams import Delivery
from ofpipe._loader.views import ViewPlan
from ofpipe._records.reader import RecordReader


@dataclass(frozen=True)
class Recipe:
    reader: RecordReader
    lead: int  # positions to read ahead
    backend: Backend
    workers: Workers
    delivery: Delivery
    image_key: str
    fields: Sequence[Field]
    views: Sequence[ViewPlan]
    pixel_format: PixelFormat
    resampling: Resampling
    apply_exif_orientation: bool
    skip: bool
    substitute: bool  # for what is skipped; else the batch gets smaller
