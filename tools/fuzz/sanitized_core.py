"""Makes pytest use the core from OFPIPE_SANITIZED_BUILD in place of the installed one."""

import os
import sys
from importlib import util
from importlib.machinery import ModuleSpec
from pathlib import Path

BUILD = Path(os.environ["OFPIPE_SANITIZED_BUILD"])
MODULES = ["ofpipe._core._native", "ofpipe._core._ops"]


class Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in MODULES:
            return None
        (path,) = BUILD.rglob(f"{name.rpartition('.')[2]}.*.so")
        return util.spec_from_file_location(name, path)


sys.meta_path.insert(0, Finder)


def pytest_sessionfinish() -> None:
    for name in MODULES:
        assert Path(sys.modules[name].__file__).is_relative_to(BUILD), f"{name} was not sanitized"
