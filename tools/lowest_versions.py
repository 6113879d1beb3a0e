"""Prints the lower bounds in pyproject.toml as pins, or with `--check` demands those versions."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

from packaging.specifiers import SpecifierSet

PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"


def bounds() -> dict[str, str]:
    """Reads them without tomllib, which Python 3.10 lacks."""
    lists = re.findall(
        r"^(?:requires|dependencies|parquet) = \[(.*?)\]$", PROJECT.read_text(), re.S | re.M
    )
    return dict(each.split(">=") for each in re.findall(r'"(.+?)"', "".join(lists)))


def main() -> None:
    for name, bound in bounds().items():
        if "--check" not in sys.argv:
            print(f"{name}=={bound}")
        elif version(name) not in SpecifierSet(f"=={bound}"):
            sys.exit(f"{name} {version(name)} is installed, but its lower bound is {bound}")


if __name__ == "__main__":
    main()
