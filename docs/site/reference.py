"""Prepares the package's docstrings for the API reference. Griffe loads this as an extension."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import griffe

DOCS = Path(__file__).parents[1]
# Users meet these classes without importing them, so they have no public path of their own.
UNEXPORTED = {
    "ConversionReport",
    "DataLoaderStats",
    "IndexReport",
    "Limits",
    "LoaderStats",
    "RaggedBatch",
    "RecordBatch",
}
SECTION = re.compile(r"^(Args|Attributes|Example):\n((?: {4}.*\n|\n)+)", re.MULTILINE)
ENTRY = re.compile(r"^(\*{0,2}\w+(?:,\s+\*{0,2}\w+)*):\s", re.MULTILINE)
GUIDE = re.compile(r"`?\bdocs/([\w-]+\.md)`?")


def section_as_markdown(section: re.Match[str]) -> str:
    """Returns an example as a block of code, and arguments or attributes as a list.

    Griffe's own parser takes the example for prose, and allows only one name in an entry.
    """
    title, body = section[1], textwrap.dedent(section[2]).strip()
    if title == "Example":
        return f"**Example**\n\n```python\n{body}\n```\n\n"
    entries = ENTRY.sub(lambda names: "- `" + re.sub(r",\s+", "`, `", names[1]) + "`: ", body)
    return f"**{'Arguments' if title == 'Args' else title}**\n\n{entries}\n\n"


def link_to_guide(path: re.Match[str]) -> str:
    """Returns a link with the guide's title, for a path such as docs/loader.md."""
    heading = (DOCS / path[1]).read_text(encoding="utf-8").partition("\n")[0]
    return f"[{heading.removeprefix('# ')} (guide)](../{path[1]})"


def walk(parent: griffe.Object) -> Iterator[griffe.Object]:
    yield parent
    for member in parent.members.values():
        if isinstance(member, griffe.Object):
            yield from walk(member)


def spelled_out(default: Any, package: griffe.Module) -> Any:
    """Returns the value of the private constant that a default names, or else the default."""
    if isinstance(default, griffe.ExprName):
        with suppress(KeyError):  # the name is another library's, or has no value of its own
            constant = package.modules_collection[default.canonical_path]
            if constant.is_attribute:
                return constant.value
    return default


class Reference(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for item in list(walk(pkg)):
            is_unexported = item.is_class and item.name in UNEXPORTED
            if is_unexported:
                pkg.set_member(item.name, griffe.Alias(item.name, item))
            if item.docstring:
                text = item.docstring.value + "\n"
                if is_unexported:  # users never call its constructor
                    text = SECTION.sub(lambda part: "" if part[1] == "Args" else part[0], text)
                text = SECTION.sub(section_as_markdown, text)
                item.docstring.value = GUIDE.sub(link_to_guide, text)
            if isinstance(item, griffe.Function):
                for parameter in item.parameters:
                    parameter.default = spelled_out(parameter.default, pkg)
            elif isinstance(item, griffe.Attribute):  # such as a field of a dataclass
                item.value = spelled_out(item.value, pkg)
