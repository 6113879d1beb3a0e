"""The private modules that the pickles of an earlier release name, and what stands for them now."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# For each name its present module, or None for a part of an object that is rebuilt without it.
_HOMES: dict[str, dict[str, str | None]] = {
    "_errors": {"DataError": "_base.errors"},
    "_limits": {"Limits": "_base.limits"},
    "_memory": {"BufferPool": "_base.memory"},
    "_threads": {"PerProcess": None, "Workers": None},
    "_records.dataset": {"OFRecordDataset": "_sources.dataset"},
    "_records.disk_cache": {"CachedRanges": None, "_State": None},
    "_records.ranges": {"File": None, "FileSystemRanges": None, "_reopened": None},
    "_records.reader": {"RecordReader": None},
    "_records.slow_storage": {"RangeStorage": None},
    "_records.storage": {"NativeStorage": None, "_open_files": None},
}


class Leftover:
    """Takes any arguments and attributes."""

    def __new__(cls, *arguments: Any) -> "Leftover":
        return super().__new__(cls)


def _find(homes: dict[str, str | None], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    home = homes[name]
    return getattr(importlib.import_module(f"ofpipe.{home}"), name) if home else Leftover


def register() -> None:
    for path, homes in _HOMES.items():
        module = sys.modules[f"ofpipe.{path}"] = ModuleType(f"ofpipe.{path}")
        vars(module)["__getattr__"] = partial(_find, homes)
