import importlib
from functools import partial

import numpy as np
import pytest
import torch
from support import ROOT


@pytest.mark.parametrize("name", ["train_detector", "train_segmenter", "train_image_text"])
def test_the_example_learns(name, tmp_path, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # a team of threads is slow beside other tests
    monkeypatch.syspath_prepend(ROOT / "examples")
    importlib.import_module("shapes").write_shapes(str(tmp_path))
    losses = importlib.import_module(name).main(str(tmp_path))
    assert np.mean(losses[-4:]) < 0.9 * np.mean(losses[:2])
