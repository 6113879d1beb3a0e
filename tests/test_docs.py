"""Runs the Python blocks of each page in order, beside `photos/` and its converted `data/`."""

import os
import re

import pytest
from support import ROOT, jpeg

import ofpipe

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A block after this comment needs what the tests do not have, and is only compiled.
BLOCK = re.compile(r"(<!-- needs .*? -->\n)?```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(70):
        folder = tmp_path / "photos" / ["cat", "dog"][number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(jpeg(90 + number, 80, number))
    ofpipe.convert("photos", "data")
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
