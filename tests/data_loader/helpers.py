import warnings

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1

import ofpipe

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEVEL = 1 / 255 / min(STD)


def evaluation(size=32):
    steps = v1.Resize(size + 4), v1.CenterCrop(size), v1.ToTensor(), v1.Normalize(MEAN, STD)
    return v1.Compose(steps)


def training(size=16):
    steps = v1.RandomResizedCrop(size), v1.RandomHorizontalFlip(), v1.TrivialAugmentWide()
    return v1.Compose([*steps, v1.ToTensor()])


def quiet_loader(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ofpipe.DataLoader(*arguments, **options)


def assert_alike(ours, theirs, levels=2):
    """In structure, types, labels and length, and in pixels within so many levels."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, levels)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()), levels)
    elif isinstance(theirs, Image.Image):
        assert ours.mode == theirs.mode
        assert_alike(np.atleast_3d(ours).copy(), np.atleast_3d(theirs).copy(), levels)
    elif isinstance(theirs, torch.Tensor | np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        difference = (torch.as_tensor(ours).double() - torch.as_tensor(theirs).double()).abs()
        is_float = torch.as_tensor(theirs).is_floating_point()
        level = (LEVEL if theirs.min() < 0 else 1 / 255) if is_float else 1
        assert difference.max() <= (1.001 * levels * level if theirs.ndim > 2 else 0)
        assert difference.mean() <= 0.4 * level
    else:
        assert ours == theirs


def assert_as_torch(dataset, levels=2, batch_size=5, backend="native", **options):
    """Gives our loader."""
    loader = quiet_loader(dataset, batch_size, num_workers=2 * (backend == "native"), **options)
    assert loader.backend == backend, loader.backend_reason
    reference = torch.utils.data.DataLoader(dataset, batch_size, **options)
    assert len(loader) == len(reference)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(5)
        ours = list(loader)
        torch.manual_seed(5)
        assert_alike(ours, list(reference), levels)
    return loader
