import pytest
from support import jpeg, write_images


@pytest.fixture(params=["avx2", "v128", "portable", "pillow"])
def engine(request, monkeypatch):
    """The loader's options for each way of running a program."""
    if request.param == "pillow":
        return {"backend": "pillow"}
    from ofpipe import _core

    if request.param not in _core.native.kernel_levels():
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setenv("OFPIPE_KERNELS", request.param)
    return {"backend": "native"}


@pytest.fixture(scope="session")
def classified(tmp_path_factory):
    """40 images whose labels are their numbers modulo 10."""
    images = [jpeg(60 + i, 50 + i % 7, i, progressive=i % 9 == 8) for i in range(40)]
    folder = tmp_path_factory.mktemp("classified")
    return write_images(
        folder, images, extra=lambda i: {"class/label": i % 10, "soft": [i / 40, 0.5]}
    )
