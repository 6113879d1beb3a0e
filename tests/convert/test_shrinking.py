"""--max-side never parts an image from its masks and boxes."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from support import encode, jpeg, texture
from support.sources import Converted, lines, put, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")
PHOTO = jpeg(200, 120)


def shrunk(**features):
    return Converted([{"image": PHOTO, **features}], max_side=50)


@pytest.mark.parametrize("mode", ["P", "L", "I;16", "RGB"])
def test_a_mask_keeps_its_values(mode):
    classes = texture(200, 120).quantize(5)
    values = np.asarray(classes).astype(np.uint16) * 1000
    mask = Image.fromarray(values) if mode == "I;16" else classes.convert(mode)
    put({"a.tar": tar_of({"0.jpg": PHOTO, "0.mask.png": encode(mask, "PNG")})})
    got = Converted("a.tar", max_side=50)
    stored = Image.open(io.BytesIO(got.records[0]["mask.png"][0]))
    np.testing.assert_array_equal(stored, np.asarray(mask)[2::4, 2::4], strict=True)
    assert (stored.getpalette(), got.warnings) == (mask.getpalette(), "")
    assert got.report.shrunk_fields == ["mask.png"]


def test_boxes_in_pixels_shrink_and_fractions_stay():
    objects = {"bbox": [[20, 40, 100, 82.0]], "area": [1600.0], "category": [9, 8, 7, 6]}
    got = shrunk(objects=objects, boxes=np.int64([9, 8, 200, 120]), face_box=[0.1, 0.2, 0.5, 1])
    record = {key: list(values) for key, values in got.records[0].items()}
    assert (record["objects/bbox"], record["objects/area"]) == ([5, 10, 25, 20.5], [100])
    assert (record["face_box"], record["objects/category"]) == ([0.1, 0.2, 0.5, 1], [9, 8, 7, 6])
    np.testing.assert_array_equal(got.records[0]["boxes"], np.int64([2, 2, 50, 30]), strict=True)
    assert not got.warnings


@pytest.mark.parametrize("sides", ["xmin,ymin,xmax,ymax", "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2", "x,y,w,h"])
def test_a_box_in_four_columns(sides):
    put({"a.jpg": PHOTO, "l.csv": lines(f"path,{sides},age,label", "a.jpg,0,8,100,80,40,1")})
    (record,) = Converted("l.csv", max_side=50).records
    assert [record[key][0] for key in [*sides.split(","), "age"]] == [0, 2, 25, 20, 40]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("keypoints", [10, 20, 2, 30, 40, 2]),
        ("segmentation", [[1, 2, 30, 40, 50, 60], [3, 4]]),
        ("bbox", "[10, 20, 30, 40]"),
        ("bbox", "10;20;30;40"),
        ("bbox", [10, 20, 900, 990]),
        ("mask_path", "masks/0.png"),
        ("labels_of_pixels", np.zeros((120, 200), np.uint8)),
        ("json", json.dumps({"objects": [{"xmin": 5, "ymin": 5, "xmax": 9, "ymax": 9}]})),
        ("nose_x", 90),
        ("cx", 90),
        ("centroid", [90, 40]),
        ("shapes", [90, 40]),
        ("labels_xy", [90, 40]),
        ("bbox", [[10, 20, 30, 40, 7]] * 4),
        ("region", [5, 6, 70, 80]),
        ("txt", "dog 5 6 70 80"),
        ("json", '{"faces": [[2, 2, 12, 12]]}'),
        ("xml", b"<object><bndbox><xmin>5</xmin></bndbox></object>"),
    ],
)
def test_what_cannot_shrink_is_refused_even_with_skip_bad(key, value):
    rows = [{"image": PHOTO, key: value}]
    with pytest.raises(ofpipe.DataError, match=f"record 0.*'{key}'.*without `max_side=`"):
        Converted(rows, max_side=50, skip_bad=True)
    assert Converted(rows, max_side=200).report.images == 1


@pytest.mark.parametrize(
    "keys", ["xpos ypos", "face_left face_top", "col row", "eyex eyey", "l t", "kp0 kp1"]
)
def test_a_point_under_two_keys_is_refused(keys):
    with pytest.raises(ofpipe.DataError, match="may mark places"):
        Converted([{"image": PHOTO} | dict.fromkeys(keys.split(), 90)], max_side=50)


def test_captions_and_sizes_are_left_in_peace():
    sizes = json.dumps({"width": 200, "height": 120, "face_bboxes": [[0.1, 0.2, 0.3, 0.4]]})
    got = shrunk(txt="2 dogs in 2019", json=sizes, yolo="7 0.5 0.5 0.2 0.1", age=40)
    assert (got.warnings, got.report.shrunk_fields, got.records[0]["width"]) == ("", [], [50])


def test_ratings_and_lists_of_labels_are_no_coordinates():
    (record,) = shrunk(rater1=3, rater2=4, label_list=[3, 17], imgsize=[200, 120]).records
    assert (record["rater2"], record["label_list"].tolist()) == (4, [3, 17])


def test_a_tiff_that_pillow_inverts_is_not_shrunk():
    mask = encode(texture(200, 120).convert("L"), "TIFF", tiffinfo={262: 0})
    with pytest.raises(ofpipe.DataError, match="this kind of TIFF"):
        shrunk(mask=mask)
