"""The rules of CONTRIBUTING.md that no linter holds."""

import ast
import re
from collections import defaultdict
from importlib.metadata import version

from support import ROOT

import ofpipe


def test_no_two_types_share_a_name():
    files = defaultdict(list)
    for path in sorted(ROOT.glob("ofpipe/**/*.py")):
        source = path.read_text()
        classes = [n.name for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ClassDef)]
        aliases = re.findall(r"^(_?[A-Z][a-z]\w*) = ", source, re.MULTILINE)
        for name in classes + aliases:
            files[name.lstrip("_")].append(path.relative_to(ROOT))
    assert len(files.pop("RandomCrop")) == 2  # torchvision's and TensorFlow's name, both public
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_the_tests_mirror_the_package():
    package = {path.parent.name.lstrip("_") for path in ROOT.glob("ofpipe/*/__init__.py")}
    tests = {path.parent.name for path in ROOT.glob("tests/**/test_*.py")}
    assert tests == package | {"project", "top_level"}


def test_the_build_and_the_changelog_have_the_packages_version():
    newest = re.search(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert newest == version("ofpipe") == ofpipe.__version__
