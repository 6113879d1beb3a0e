import pytest
from support import mixed_images, write_images

from ofpipe import _core


@pytest.fixture(params=["avx2", "portable"])
def kernels(request, monkeypatch):
    assert _core.missing_reason is None
    if request.param not in _core.native.kernel_levels():
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setenv("OFPIPE_KERNELS", request.param)
    return request.param


@pytest.fixture(params=["native", "pillow"])
def backend(request):
    return request.param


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
