"""Holds the fixtures that the tests of DataLoader and of deferred images share."""

import pytest
import torch
from torchvision.datasets import ImageFolder

import ofpipe
from support.loaders import evaluation


@pytest.fixture(autouse=True)
def one_thread():
    """Gives torch one thread, since it is chance which of several raises first."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def folder(images, tmp_path_factory):
    """Writes the first 23 of `images` to a folder for each of four classes. One is a PNG."""
    root = tmp_path_factory.mktemp("folder")
    for number, data in enumerate(images[:23]):
        path = root / f"class {number % 4}" / f"{number}.{'png' if data[1:4] == b'PNG' else 'jpg'}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    return str(root)


@pytest.fixture
def dataset(folder):
    return ImageFolder(folder, evaluation())


@pytest.fixture(params=[0, 2])
def workers(request):
    return request.param


@pytest.fixture
def enabled():
    ofpipe.enable()
    yield
    ofpipe.disable()
