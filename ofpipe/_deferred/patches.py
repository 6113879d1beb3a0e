"""Lists all patches of Pillow and torchvision, and applies them while a loader makes a batch."""

import os
import sys
import threading
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from PIL import Image

from ofpipe._base.patching import Patch, patch_for
from ofpipe._deferred import pillow_calls as pillow
from ofpipe._deferred import torchvision_calls as vision
from ofpipe._deferred.files import pil_loader
from ofpipe._deferred.images import MissingPixels
from ofpipe._deferred.jpeg_headers import open_jpeg
from ofpipe._deferred.opened_files import IM
from ofpipe._deferred.scope import Scope, current, in_scope
from ofpipe._deferred.torch_calls import stacked

T = TypeVar("T")

_V1, _V2 = "torchvision.transforms", "torchvision.transforms.v2.functional"
_METHODS = "load frombytes save copy convert crop resize transpose transform point filter"

# Our versions, by the module and the name of the function that they replace.
_REPLACEMENTS: dict[tuple[str, str], Callable[..., Any]] = {
    **{("PIL.Image", f"Image.{name}"): getattr(pillow, name) for name in _METHODS.split()},
    ("PIL.Image", "Image.__copy__"): pillow.copy,
    ("PIL.Image", "Image.__array_interface__"): pillow.array_interface,
    ("PIL.Image", "blend"): pillow.blend,
    ("PIL.ImageFile", "ImageFile.load"): pillow.load_file,
    ("PIL.JpegImagePlugin", "JpegImageFile._open"): open_jpeg,
    ("PIL.ImageOps", "autocontrast"): pillow.autocontrast,
    ("PIL.ImageOps", "equalize"): pillow.equalize,
    ("PIL.ImageOps", "expand"): pillow.expand,
    **{
        ("PIL.ImageEnhance", f"{name}.__init__"): partial(pillow.start_enhancer, kind)
        for name, kind in pillow.ENHANCERS.items()
    },
    ("torchvision.datasets.folder", "pil_loader"): pil_loader,
    (f"{_V1}.functional", "to_tensor"): vision.to_tensor,
    (f"{_V1}.functional", "pil_to_tensor"): vision.pil_to_tensor,
    (f"{_V1}.functional", "normalize"): vision.normalize,
    (f"{_V1}.functional", "gaussian_blur"): vision.gaussian_blur,
    (f"{_V1}._functional_pil", "adjust_hue"): vision.adjust_hue,
    (f"{_V1}._functional_pil", "to_grayscale"): vision.to_grayscale,
    (f"{_V1}._functional_pil", "pad"): vision.pad,
    (f"{_V2}._misc", "normalize_image"): vision.normalize,
    (f"{_V2}._misc", "_gaussian_blur_image_pil"): vision.gaussian_blur,
    ("torch.utils.data._utils.collate", "collate_tensor_fn"): stacked,
}


class Patches:
    """Keeps the patches in place from the first `enter` of any thread to the last `leave`.

    Both may be repeated, which finishes what a Ctrl-C has cut short.
    """

    def __init__(self) -> None:
        self._lock, self._are_applied = threading.Lock(), False
        self._threads: set[int] = set()
        self._waiting = dict(_REPLACEMENTS)  # for their modules to be imported
        self._patches: dict[str, Patch] = {}
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def run(self, scope: Scope, work: Callable[[], T]) -> T:
        """Does the work in this scope, with the patches in place."""
        is_outermost = threading.get_ident() not in self._threads
        try:
            self.enter(scope.untrusted)
            return in_scope(scope, work)
        finally:
            try:
                if is_outermost:
                    self.leave()
            except BaseException:
                self.leave()
                raise

    def enter(self, untrusted: Collection[str]) -> None:
        """Patches the modules that have been imported, except for the `untrusted` names."""
        with self._lock:
            for key in [key for key in self._waiting if key[0] in sys.modules]:
                self._are_applied = False
                if patch := patch_for(sys.modules[key[0]], key[1], self._waiting.pop(key), current):
                    self._patches[".".join(key)] = patch
            self._threads.add(threading.get_ident())
            if not self._are_applied:
                for name, patch in self._patches.items():
                    if name not in untrusted:
                        patch.apply()
                self._are_applied = True

    def leave(self) -> None:
        with self._lock:
            self._threads.discard(threading.get_ident())
            if not self._threads:
                self._are_applied = False
                for patch in self._patches.values():
                    patch.undo()


patches = Patches()
# This one stays, and changes nothing for a plain image, which has an `_im` of its own.
setattr(Image.Image, IM, MissingPixels())
