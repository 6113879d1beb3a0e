"""Loads an image as Pillow does by default, in a program that has set LOAD_TRUNCATED_IMAGES.

That is one global for all threads, so setting it back even for a moment would break the program's
own loading. Instead Pillow's function runs with a copy of its globals.
"""

import inspect
from types import FunctionType, SimpleNamespace
from typing import Any

from PIL import IcoImagePlugin, ImageFile

_STRICT = {"LOAD_TRUNCATED_IMAGES": False}


def load_strictly(image: ImageFile.ImageFile) -> None:
    if not ImageFile.LOAD_TRUNCATED_IMAGES:
        image.load()
        return
    if isinstance(image, IcoImagePlugin.IcoImageFile):  # it has loaded its picture as it was opened
        if isinstance(inner := image.ico.getimage(image.size), ImageFile.ImageFile):
            load_strictly(inner)
        return
    # The `load` of these only leads to the common one, which has the original globals.
    is_plain_tiff = image.format == "TIFF" and not getattr(image, "use_load_libtiff", False)
    owner = ImageFile.ImageFile if is_plain_tiff or image.format == "JPEG2000" else type(image)
    load: Any = inspect.unwrap(owner.load)  # a DataLoader may be making a batch
    names = load.__globals__ | _STRICT
    if names.get("ImageFile") is ImageFile:  # a plugin that looks at the setting itself
        names["ImageFile"] = SimpleNamespace(**vars(ImageFile) | _STRICT)
    FunctionType(load.__code__, names, None, load.__defaults__, load.__closure__)(image)
