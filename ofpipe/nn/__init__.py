"""OneFlow's data modules as torch modules, and the functions of ofpipe.ops as modules."""

from ofpipe.nn import image
from ofpipe.nn._coin_flip import CoinFlip
from ofpipe.nn._crop_mirror_normalize import CropMirrorNormalize
from ofpipe.nn._decoders import (
    OFRecordImageDecoder,
    OFRecordImageDecoderRandomCrop,
    OFRecordImageGpuDecoderRandomCropResize,
)
from ofpipe.nn._features import OFRecordBytesDecoder, OFRecordRawDecoder
from ofpipe.nn._ops import CropAndResize, ExtractImagePatches, RandomCrop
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
