"""Opens the modules that the releases before 0.2.0 have pickled.

Those pickles keep some arguments in private helper objects, and name each class by the private
file that held it. If a public class of `nn` leaves its file, the old path must still offer it.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

# Files that held public classes, and the packages that export those.
_MOVED_FILES = {
    "ofpipe.nn._coin_flip": "ofpipe.nn",
    "ofpipe._errors": "ofpipe",
    "ofpipe._loader.views": "ofpipe",
}
_HELPER_CLASSES = {
    "ofpipe.nn._decoding": ["Decoding"],
    "ofpipe.nn._resources": ["PixelWork", "Threads", "Transient"],
    "ofpipe._base.memory": ["BufferPool"],
    "ofpipe._memory": ["BufferPool"],
}


class _OldHelper:
    """Receives the attributes of a helper object whose class no longer exists."""

    def __init__(self, *arguments: object) -> None:
        pass


def register_old_paths() -> None:
    """Lets pickle find the old names. It imports `ofpipe.nn` first, for the module's class."""
    for path, package in _MOVED_FILES.items():
        sys.modules[path] = sys.modules[package]
    for path, names in _HELPER_CLASSES.items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for name in names:
            vars(module).setdefault(name, _OldHelper)


def without_helpers(state: dict[str, Any]) -> dict[str, Any]:
    """Returns a module's attributes, with the arguments that old helpers held in their place."""
    plain = {name: value for name, value in state.items() if not isinstance(value, _OldHelper)}
    for name in state.keys() - plain.keys():
        helper = state[name]
        if name in ("_decoding", "_work", "_threads"):
            plain["_num_threads"] = getattr(helper, "_threads", helper)._wanted
        if name == "_decoding":
            plain["_backend_name"] = helper._name
            plain["_rgb_arguments"] = getattr(helper, "_colors", ())
        if name == "_opened":  # only a reader has that
            plain.setdefault("_index_dir", None)
    return plain
