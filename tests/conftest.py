import gc
import importlib.util
import os
import secrets
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support import mixed_images, write_images

from ofpipe import _core


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if np.__version__.startswith("1.23."):
        np.testing.assert_array_equal = partial(_with_strict, np.testing.assert_array_equal)


def _with_strict(assert_equal, actual, expected, *args, strict=False, **options):
    """Adds the argument that came with NumPy 1.24."""
    assert_equal(actual, expected, *args, **options)
    if strict:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


@pytest.fixture(scope="session", autouse=True)
def no_user_cache(tmp_path_factory):
    """For fixtures of a wider scope than a test. Subprocesses inherit the variable."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("OFPIPE_INDEX_DIR", raising=False)
        yield


@pytest.fixture(autouse=True)
def cache_folder(no_user_cache, monkeypatch):
    """Each test starts without an index. Gives the folder that loaders will use."""
    home = Path(os.environ["XDG_CACHE_HOME"], secrets.token_hex(8))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "ofpipe"


@pytest.fixture(autouse=True)
def no_garbage_left():
    """Makes a finalizer's warning fail the test that caused it, and not a later one by chance."""
    yield
    gc.collect()
    gc.freeze()  # or each collection would walk all of torch again


def pytest_collection_modifyitems(items):
    """Runs the other back ends at one level of kernels, since the native one tests each."""

    def repeats(item):
        options = item.callspec.params if hasattr(item, "callspec") else {}
        backend = options.get("backend", options.get("any_backend", "native"))
        return backend != "native" and options.get("kernels", "portable") != "portable"

    items[:] = [item for item in items if not repeats(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        if os.environ.get("OFPIPE_REQUIRE_GPU"):
            pytest.fail("torch finds no CUDA device", pytrace=False)
        pytest.skip("needs a CUDA device")


@pytest.fixture(params=["avx512", "avx2", "v128", "portable"])
def kernels(request, monkeypatch):
    assert _core.missing_reason is None
    if request.param not in _core.native.kernel_levels():
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setenv("OFPIPE_KERNELS", request.param)
    return request.param


# With this variable set, tests that take any back end also run the CUDA kernels, as host C++.
ON_HOST = ["cuda"] if os.environ.get("OFPIPE_CUDA_ON_HOST") else []


@pytest.fixture(params=["native", "pillow", *ON_HOST])
def backend(request):
    """The back ends that resize as Pillow does."""
    return request.param


@pytest.fixture
def dali():
    if not (importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")):
        if os.environ.get("OFPIPE_REQUIRE_DALI") and sys.platform == "linux":
            pytest.fail("DALI is not installed", pytrace=False)
        pytest.skip("DALI is not installed")
    return "dali"


@pytest.fixture(params=["native", "pillow", "dali", *ON_HOST])
def any_backend(request):
    return request.getfixturevalue("dali") if request.param == "dali" else request.param


@pytest.fixture(scope="session")
def images():
    return mixed_images(45)


@pytest.fixture(scope="session")
def data(images, tmp_path_factory):
    """`images` in three indexed parts. Tests must not change it."""
    return write_images(tmp_path_factory.mktemp("indexed"), images)


@pytest.fixture(scope="session")
def unindexed_data(images, tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("unindexed"), images, index=False)
