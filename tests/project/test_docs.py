"""Runs the Python blocks of each page in order, beside `photos/` and its converted `data/`."""

import inspect
import os
import re
import textwrap

import pytest
import timm
import torch
import torchvision
from support import ROOT, jpeg

import ofpipe

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A block after this comment needs what the tests do not have, and is only compiled.
BLOCK = re.compile(r"(<!-- needs .*? -->\n)?```python\n(.*?)```", re.DOTALL)
PACKAGES = ofpipe, ofpipe.augment, ofpipe.nn, ofpipe.nn.image, ofpipe.ops
# Their examples need fields that the photos lack, and are only compiled.
NEED_TARGETS = ofpipe.Mask, ofpipe.Boxes, ofpipe.Text, ofpipe.boxes_in_original


@pytest.fixture
def beside_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(70):
        folder = tmp_path / "photos" / ["cat", "dog"][number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(jpeg(90 + number, 80, number))
    ofpipe.convert("photos", "data")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_runs(page, beside_photos):
    names = {}
    for needs, code in BLOCK.findall(page.read_text()):
        compiled = compile(code, str(page), "exec")
        if not needs:
            exec(compiled, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert os.path.exists(page.parent / target), target


def test_every_public_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    names = [*ofpipe.__all__, *ofpipe.augment.__all__, *ofpipe.nn.__all__, *ofpipe.ops.__all__]
    assert [name for name in names if name not in text] == []


def test_every_docstring_names_its_arguments_and_has_an_example_that_runs(beside_photos):
    modules = {each.__name__: each for each in (ofpipe, timm, torch, torchvision)}
    for public in [getattr(package, name) for package in PACKAGES for name in package.__all__]:
        if inspect.ismodule(public):
            continue
        text, _, example = inspect.getdoc(public).partition("Example:\n")
        arguments = inspect.signature(public).parameters if callable(public) else ()
        assert [name for name in arguments if not re.search(rf"\b{name}\b", text)] == [], public
        assert example, public
        compiled = compile(textwrap.dedent(example), repr(public), "exec")
        if public not in NEED_TARGETS:
            exec(compiled, dict(modules))
