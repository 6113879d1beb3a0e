import numpy as np
import pytest
import torch
from support import texture

from ofpipe.ops import _native_kernels


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["native", "torch", pytest.param("cuda", marks=pytest.mark.gpu)])
def crop_device(request, monkeypatch):
    """A device, with each implementation of crop_and_resize in turn."""
    if request.param == "native":
        assert _native_kernels.is_built
    else:
        monkeypatch.setattr(_native_kernels, "is_built", False)
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture
def photos():
    """Makes a textured float32 NHWC batch, with values from 0 to 255."""

    def make(count, height, width, channels=3):
        layers = [np.array(texture(width, height, seed)) for seed in range(count * channels)]
        planes = torch.from_numpy(np.stack(layers)[..., 1]).view(count, channels, height, width)
        return planes.movedim(1, 3).float().clone(memory_format=torch.contiguous_format)

    return make
