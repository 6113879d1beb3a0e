"""Runs the Python blocks of each page in order, beside `photos/` and its converted `data/`."""

import inspect
import re
import runpy
import textwrap
from contextlib import nullcontext
from functools import partial

import huggingface_hub.constants
import pytest
import timm
import torch
import torchvision
from support import ROOT, jpeg

import ofpipe

GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = sorted(ROOT.glob("docs/api/*.md"))
FIRST_RUN = ROOT / "docs/first-run.md"
# A block after this comment needs what the tests do not have, and is only compiled.
BLOCK = re.compile(r"(<!-- needs .*? -->\n)?```python\n(.*?)```", re.DOTALL)
WARNINGS = {"augmentation.md": "augment runs <lambda> in Python"}  # as that page says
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


def run(page):
    """Runs the page's blocks, and returns the names that they define."""
    names = {}
    for needs, code in BLOCK.findall(page.read_text()):
        compiled = compile(code, str(page), "exec")
        if not needs:
            exec(compiled, names)
    return names


@pytest.mark.parametrize(
    "page",
    [page for page in GUIDES if page != FIRST_RUN and BLOCK.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_the_code_runs(page, beside_photos):
    warning = WARNINGS.get(page.name)
    with pytest.warns(UserWarning, match=warning) if warning else nullcontext():
        run(page)


def test_the_first_run_learns_on_a_real_split(tmp_path, monkeypatch, request):
    """Downloads the model from Hugging Face, unless it is in the user's cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # a team of threads is slow beside other tests
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/make_shapes.py"))["make_shapes"](tmp_path / "photos")

    names = run(FIRST_RUN)

    train, validation = names["train_indices"], names["validation_indices"]
    assert sorted(train + validation) == list(range(200))
    for indices in train, validation:
        assert set(names["all_labels"][indices]) == {0, 1, 2, 3}
    assert names["train"].stats.images == 3 * len(train)
    assert names["total"] == len(validation) == 40
    assert names["correct"] >= 28  # guessing gets 10


@pytest.mark.parametrize("page", [*GUIDES, *REFERENCE], ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    """`make docs` checks the anchors too."""
    text = page.read_text()
    paths = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    named = re.findall(r"(?<=[` ])(?:tests|tools|benchmarks|examples)/[\w/.]*\w", text)
    paths += [ROOT / name for name in named]
    assert [path for path in paths if not path.exists()] == []


def test_the_guides_mention_every_public_name():
    text = "".join(page.read_text() for page in GUIDES)
    assert [name for package in PACKAGES for name in package.__all__ if name not in text] == []


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text() for page in REFERENCE)
    listed = set(re.findall(r"^(?:::: | +heading: )(\S+)$", text, re.MULTILINE))
    other_spellings = {"ofpipe.nn.OfrecordReader", "ofpipe.nn.OfrecordRawDecoder"}
    public = {
        f"{package.__name__}.{name}"
        for package in PACKAGES
        for name in package.__all__
        if not inspect.ismodule(getattr(package, name))
    }
    assert public - listed == other_spellings
    assert all(name in text for name in other_spellings)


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
