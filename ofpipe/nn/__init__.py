"""Offers OneFlow's data modules and the functions of `ofpipe.ops` as torch modules."""

from ofpipe.nn import _migration, image
from ofpipe.nn._crop_mirror_normalize import CropMirrorNormalize
from ofpipe.nn._decoders import (
    OFRecordImageDecoder,
    OFRecordImageDecoderRandomCrop,
    OFRecordImageGpuDecoderRandomCropResize,
)
from ofpipe.nn._features import OFRecordBytesDecoder, OFRecordRawDecoder
from ofpipe.nn._ops import CropAndResize, ExtractImagePatches, RandomCrop
from ofpipe.nn._random import CoinFlip
from ofpipe.nn._reader import OFRecordReader

OfrecordReader = OFRecordReader
OfrecordRawDecoder = OFRecordRawDecoder

__all__ = [
    "CoinFlip",
    "CropAndResize",
    "CropMirrorNormalize",
    "ExtractImagePatches",
    "OFRecordBytesDecoder",
    "OFRecordImageDecoder",
    "OFRecordImageDecoderRandomCrop",
    "OFRecordImageGpuDecoderRandomCropResize",
    "OFRecordRawDecoder",
    "OFRecordReader",
    "OfrecordRawDecoder",
    "OfrecordReader",
    "RandomCrop",
    "image",
]

for _name in {*__all__} - {"image"}:  # so that pickles name the public path
    globals()[_name].__module__ = __name__
_migration.register_old_paths()
