"""Counts the images of a batch, and finds the call and the line at which some left the fast way."""

import sysconfig
import traceback
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PLAIN_NAMES = {"__array_interface__": "numpy.array", "__getstate__": "pickling"}


class Exit(NamedTuple):
    """A place where images left the fast way."""

    call: str  # such as "Image.paste", or the kind of a file that Pillow decoded
    line: str  # as "train.py:31"; a library's if no line of the user's led there
    is_file: bool  # the file was the cause, and not the call


@dataclass(slots=True)
class Tally:
    images: int = 0
    exits: Counter[Exit] = field(default_factory=Counter)


def exit_here(call: str | None = None, is_file: bool = False) -> Exit:
    """Describes the running call. Unless it is named, that is the outermost of Pillow's."""
    line = found = ""
    for frame, number in traceback.walk_stack(None):
        module, path = frame.f_globals.get("__name__") or "", frame.f_code.co_filename
        if module.startswith(("ofpipe._torch_loader", "torch.utils.data._utils.fetch")):
            break
        if frame.f_code.co_name == "_patched":  # ours, with a library's globals
            continue
        if module.startswith("PIL.") and not line:
            name = frame.f_code.co_name
            found = _PLAIN_NAMES.get(name) or f"{module.removeprefix('PIL.')}.{name}"
        elif not module.startswith("ofpipe."):
            is_users = not path.startswith(_LIBRARIES)
            line = f"{path}:{number}" if is_users or not line else line
            if is_users:
                break
    return Exit(call or found or "Image.im", line, is_file)
