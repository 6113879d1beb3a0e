"""tools/gpu_check.py cannot pass on what it has not checked."""

import re
from importlib import metadata

import pytest
from support import ROOT, encode, texture, tool, write_images

from ofpipe import ImageLoader


def test_no_test_that_is_marked_gpu_is_left_out(request):
    """Of those that this run has collected, which with `make test` are all."""
    marked = {item.path for item in request.session.items if item.get_closest_marker("gpu")}
    marked.add(ROOT / "tests/ops/test_recorded.py")  # by a fixture
    assert all(map(tool("gpu/marked_tests").may_have_gpu_tests, marked))


def test_a_missing_wheel_is_named_and_fails_the_check(monkeypatch, capsys, tmp_path):
    check = tool("gpu_check")
    monkeypatch.setattr(check, "is_installed", lambda name: name != "google_crc32c")
    monkeypatch.setattr("sys.argv", ["gpu_check.py", str(tmp_path)])
    assert check.main() == 1
    assert capsys.readouterr().out.endswith("--dest wheels google-crc32c\n")


def test_the_check_asks_for_every_dependency():
    check = tool("gpu_check")
    needed = [re.split("[<>=]", each)[0] for each in metadata.requires("ofpipe") if ";" not in each]
    assert {check.WHEELS.get(name, name) for name in check.CORE_PACKAGES} == set(needed)


def test_another_back_ends_work_does_not_pass(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = tool("../benchmarks/gpu")
    write_images(tmp_path, [encode(texture(20, 20), "WEBP")] * 4)
    batches = benchmark.own_batches(ImageLoader(tmp_path, 2, 8), "native")
    with pytest.raises(benchmark.NotItsOwnWorkError, match="not JPEG"):
        list(zip(range(8), batches, strict=False))
