"""Counts the images of a batch, and finds the call and the line at which some left the fast way."""

import sysconfig
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ofpipe._base.errors import call_sites

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LOADERS = "ofpipe._torch_loader", "torch.utils.data._utils.fetch"
_FAMILIAR_NAMES = {"__array_interface__": "numpy.array", "__getstate__": "pickling"}


class Exit(NamedTuple):
    """Says where images left the fast way."""

    call: str  # such as "Image.paste", or the kind of a file that Pillow decoded
    line: str  # as "train.py:31"; a library's if no line of the user's led there
    is_file: bool  # the file was the cause, and not the call


@dataclass(slots=True)
class ImageCounts:
    images: int = 0
    exits: Counter[Exit] = field(default_factory=Counter)

    def add_exit(self, call: str | None = None, is_file: bool = False) -> None:
        """Counts an exit at the running call, which is Pillow's outermost unless it is named."""
        pillows_call, line = "Image.im", ""
        for module, function, path, number in call_sites():
            if module.startswith(_LOADERS):
                break
            if module.startswith("ofpipe.") or function == "_patched":  # it has a library's globals
                continue
            if module.startswith("PIL.") and not line:
                name = f"{module.removeprefix('PIL.')}.{function}"
                pillows_call = _FAMILIAR_NAMES.get(function, name)
            elif path.startswith(_LIBRARIES):
                line = line or f"{path}:{number}"
            else:
                line = f"{path}:{number}"
                break
        self.exits[Exit(call or pillows_call, line, is_file)] += 1
