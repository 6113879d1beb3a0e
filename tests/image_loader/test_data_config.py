"""A timm model's data config, and what a newcomer tries in its place."""

import pytest
import timm
import torch
from support import pillow_image

from ofpipe import ImageLoader

CONFIG = {
    "input_size": (3, 32, 32),
    "interpolation": "bicubic",
    "mean": (0.5, 0.4, 0.3),
    "std": (0.2, 0.3, 0.4),
    "crop_pct": 0.95,
    "crop_mode": "center",
}


@pytest.mark.parametrize("size", [(32, 32), (24, 41)])
@pytest.mark.parametrize("fraction", [0.875, 0.95, 1.0, 1.15])
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_evaluation_gives_timms_floats(data, images, size, fraction, mode):
    config = CONFIG | {"input_size": (3, *size), "crop_pct": fraction, "crop_mode": mode}
    transform = timm.data.create_transform(**config)
    ((found, _),) = ImageLoader(data, 45, train=False, data_config=config)
    expected = torch.stack([transform(pillow_image(image)) for image in images])
    assert (found != expected).flatten(1).any(1).nonzero().ravel().tolist() == []


def test_a_models_own_config_serves_training_and_yields_to_arguments(data):
    model = timm.create_model("test_resnet")
    config = timm.data.resolve_model_data_config(model) | {"crop_mode": "squash"}
    plain = {key: config[key] for key in ("interpolation", "mean", "std")}
    for given, size in ({}, config["input_size"][-1]), ({"size": 224}, 224):
        found = ImageLoader(data, 4, seed=1, data_config=config, **given)
        expected = ImageLoader(data, 4, size, seed=1, **plain)
        assert next(iter(found))[0].equal(next(iter(expected))[0])
    gray = CONFIG | {"input_size": (1, 8, 8), "mean": (0.5,), "std": (0.5,)}
    assert next(iter(ImageLoader(data, 4, 12, False, data_config=gray)))[0].shape == (4, 1, 12, 12)


def test_the_frame_follows_a_new_size(data):
    resized = ImageLoader(data, 4, train=False, data_config=CONFIG)
    resized.size = 20, 50
    expected = ImageLoader(data, 4, (20, 50), False, data_config=CONFIG)
    assert next(iter(resized))[0].equal(next(iter(expected))[0])


def test_what_is_no_config_is_explained(data):
    with pytest.raises(TypeError, match="data_config must be a dict.*resolve_model_data_config"):
        ImageLoader(data, 4, data_config=torch.nn.Identity())
    with pytest.raises(ValueError, match="4 channels"):
        ImageLoader(data, 4, data_config=CONFIG | {"input_size": (4, 8, 8)})
    with pytest.raises(TypeError, match="no argument 'input_size'.*data_config=") as caught:
        ImageLoader(data, 4, **CONFIG)
    assert "batch_size" not in str(caught.value)


@pytest.mark.parametrize("is_training", [True, False])
def test_a_whole_transform_is_explained(data, is_training):
    whole = timm.data.create_transform(16, is_training=is_training)
    with pytest.raises(TypeError) as caught:
        next(iter(ImageLoader(data, 4, 16, transform=whole)))
    text = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert "ofpipe.DataLoader" in text and "augment=" in text
