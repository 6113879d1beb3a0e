"""Offers the modules of `oneflow.nn.image`."""

from ofpipe.nn._decoders import ImageDecode as decode
from ofpipe.nn._image_steps import ImageBatchAlign as batch_align
from ofpipe.nn._image_steps import ImageFlip as flip
from ofpipe.nn._image_steps import ImageNormalize as normalize
from ofpipe.nn._resize import ImageResize as Resize

__all__ = ["Resize", "batch_align", "decode", "flip", "normalize"]

for _name in __all__:  # so that pickles name the public path
    globals()[_name].__module__, globals()[_name].__qualname__ = __name__, _name
