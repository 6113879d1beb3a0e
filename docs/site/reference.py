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
    return f"[{heading.removeprefix('# ')}](../{path[1]})"


def walk(parent: griffe.Object) -> Iterator[griffe.Object]:
    yield parent
    for member in parent.members.values():
        if isinstance(member, griffe.Object):
            yield from walk(member)


def spell_out_defaults(function: griffe.Function) -> None:
    """Replaces each default that names a private constant by the constant's value."""
    for parameter in function.parameters:
        if isinstance(parameter.default, griffe.ExprName):
            with suppress(KeyError):  # the name is another library's, or has no value of its own
                constant = function.modules_collection[parameter.default.canonical_path]
                if constant.is_attribute:
                    parameter.default = constant.value


class Reference(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for item in list(walk(pkg)):
            if item.docstring:
                text = SECTION.sub(section_as_markdown, item.docstring.value + "\n")
                item.docstring.value = GUIDE.sub(link_to_guide, text)
            if isinstance(item, griffe.Function):
                spell_out_defaults(item)
            if item.is_class and item.name in UNEXPORTED:
                pkg.set_member(item.name, griffe.Alias(item.name, item))
