"""Masks and boxes on the preview."""

import numpy as np
import pytest
from PIL import Image
from support import encode, jpeg, write_images
from support.sources import write_files

WHOLE = "--size", 160, "--eval", "--fit", "squash", "--count", 1


def crop_on_sheet():
    return np.asarray(Image.open("preview.png"))[14 : 14 + 160, 233 : 233 + 160]


def extent(changed):
    rows, columns = np.nonzero(changed.any(axis=2))
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def mask_file():
    values = np.zeros((80, 320), np.uint8)
    values[30:60, 200:300] = 7
    return encode(Image.fromarray(values), "PNG")


@pytest.mark.parametrize(
    ("features", "options", "said"),
    [
        ({"seg": mask_file()}, [], "'seg' as masks"),
        ({"boxes": [200, 30, 300, 60], "labels": [3]}, [], "read as xyxy"),
        ({"objects/bbox": [200, 30, 100, 30]}, [], "read as xywh"),
        ({"b": [250, 45, 100, 30]}, ["--boxes", "b", "--box-format", "cxcywh"], "as cxcywh"),
    ],
    ids=["mask", "corners", "sizes", "named"],
)
def test_targets_are_drawn_where_the_loader_puts_them(run, tmp_path, features, options, said):
    write_images(tmp_path / "bare", [jpeg(320, 80)])
    write_images(tmp_path / "marked", [jpeg(320, 80)], extra=lambda _: features)
    assert "drawn" not in run("preview", "bare", *WHOLE).out
    bare = crop_on_sheet()
    assert said in run("preview", "marked", *WHOLE, *options).out
    assert extent(crop_on_sheet() != bare) == [100, 60, 150, 120]


def test_files_of_masks_and_of_boxes_are_both_drawn(run, tmp_path):
    files = {"images/a.jpg": jpeg(320, 80), "masks/a.png": mask_file()}
    write_files(tmp_path, files | {"yolo/a.txt": b"0 0.5 0.5 0.2 0.2\n"})
    said = run("preview", "images", *WHOLE, "--masks", "masks", "--boxes", "yolo").out
    assert "'mask' as masks" in said and "'bbox' as boxes" in said


@pytest.mark.parametrize("options", [["--recipe", "dino"], ["--scale-jitter", 0.2, 0.5]], ids=str)
def test_targets_go_with_views_and_padding(run, tmp_path, options):
    features = {"mask": mask_file(), "bbox": [20, 10, 300, 70]}
    write_images(tmp_path / "data", [jpeg(320, 80)] * 3, extra=lambda _: features)
    assert run("preview", "data", "--size", 64, *options).out.count("drawn") == 2


@pytest.mark.filterwarnings("default:no masks or boxes")  # the command prints it
def test_a_guess_that_fails_is_only_a_warning(run, tmp_path):
    write_images(tmp_path / "data", [jpeg(32, 24)], extra=lambda _: {"bbox": [1, 2, 3]})
    result = run("preview", "data")
    assert result.status == 0 and "not 4 for each box" in result.err
    run("preview", "data", "--boxes", "bbox").assert_error("not 4 for each box")
