"""Loads images for PyTorch quickly, from folders, shards and OFRecord files.

The names in `__all__` are the public interface. They load on first use, so that the command line
starts without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ofpipe._version import __version__ as __version__

if TYPE_CHECKING:
    from ofpipe import augment, nn, ops
    from ofpipe._backends.dali_options import DaliOptions
    from ofpipe._base.errors import DataError, MachineError
    from ofpipe._base.limits import limits
    from ofpipe._convert.conversion import convert
    from ofpipe._convert.indexing import build_index
    from ofpipe._decode import decode_image
    from ofpipe._image_dataset import ImageDataset
    from ofpipe._image_loader.image_loader import ImageLoader
    from ofpipe._image_loader.views import View
    from ofpipe._original import boxes_in_original
    from ofpipe._pipeline.typed_fields import Boxes, Mask, Text
    from ofpipe._records.writer import OFRecordWriter
    from ofpipe._sources.dataset import OFRecordDataset
    from ofpipe._sources.in_place import InPlaceDataset
    from ofpipe._torch_loader.hooks import disable, enable
    from ofpipe._torch_loader.loader import DataLoader

__all__ = [
    "Boxes",
    "DaliOptions",
    "DataError",
    "DataLoader",
    "ImageDataset",
    "ImageLoader",
    "InPlaceDataset",
    "MachineError",
    "Mask",
    "OFRecordDataset",
    "OFRecordWriter",
    "Text",
    "View",
    "augment",
    "boxes_in_original",
    "build_index",
    "convert",
    "decode_image",
    "disable",
    "enable",
    "limits",
    "nn",
    "ops",
]

_HOMES = {
    "Boxes": "_pipeline.typed_fields",
    "DaliOptions": "_backends.dali_options",
    "DataError": "_base.errors",
    "DataLoader": "_torch_loader.loader",
    "ImageDataset": "_image_dataset",
    "ImageLoader": "_image_loader.image_loader",
    "InPlaceDataset": "_sources.in_place",
    "MachineError": "_base.errors",
    "Mask": "_pipeline.typed_fields",
    "OFRecordDataset": "_sources.dataset",
    "OFRecordWriter": "_records.writer",
    "Text": "_pipeline.typed_fields",
    "View": "_image_loader.views",
    "boxes_in_original": "_original",
    "build_index": "_convert.indexing",
    "convert": "_convert.conversion",
    "decode_image": "_decode",
    "disable": "_torch_loader.hooks",
    "enable": "_torch_loader.hooks",
    "limits": "_base.limits",
}

if not TYPE_CHECKING:  # type checkers should still report a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'ofpipe' has no attribute {name!r:.80}")
        if name not in _HOMES:  # a subpackage
            return importlib.import_module(f"ofpipe.{name}")
        value = globals()[name] = getattr(importlib.import_module(f"ofpipe.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
