import sys

import numpy as np
import pytest
from support.conversions import write_parquet
from support.sources import images_in, labels_in, photo_files, records_in

import ofpipe

FILES = photo_files()
CELLS = [{"bytes": data, "path": name} for name, data in FILES.items()]


def test_hugging_faces_layout(tmp_path, dest):
    names = ["tulip", "rose", "daisy", "unused"]
    for shard, rows in enumerate([range(13), range(13, 24)]):
        columns = {
            "image": [CELLS[i] for i in rows],
            "label": [i % 3 for i in rows],
            "objects": [{"box": [[i, 0.5]] * (i % 2), "note": f"n{i}"} for i in rows],
        }
        write_parquet(tmp_path / f"repo/train-0000{shard}-of-00002.parquet", columns, label=names)
    ofpipe.convert(tmp_path / "repo", dest, parts=3)
    assert images_in(dest) == FILES
    assert ofpipe.OFRecordDataset(dest).classes == names
    records = records_in(dest)
    for i, name in enumerate(FILES):
        record = records[name]
        assert (record["class/label"], record["class/text"]) == (i % 3, [names[i % 3].encode()])
        assert record["objects/note"] == [f"n{i}".encode()]
        expected = np.float64([i, 0.5] * (i % 2))
        np.testing.assert_array_equal(record["objects/box"], expected, strict=True)


def test_plain_bytes_with_names_as_labels(tmp_path, dest):
    path = write_parquet(
        tmp_path / "a.parquet", {"photo": list(FILES.values())[:3], "label": [*"yxy"]}
    )
    ofpipe.convert(path, dest)
    assert labels_in(dest) == {"a-0": 1, "a-1": 0, "a-2": 1}


def test_two_label_columns_need_a_choice(run, tmp_path, dest):
    columns = {"img": CELLS[:2], "fine": [1, 0], "coarse": [0, 0]}
    path = write_parquet(tmp_path / "a.parquet", columns, fine=["a", "b"], coarse=["c"])
    run("convert", path, dest).assert_error("a.parquet", "--label-key", "'fine', 'coarse'")
    run("convert", path, dest, "--label-key", "fine")
    assert labels_in(dest) == dict(zip(FILES, [1, 0], strict=False))


def test_bad_rows_are_named_and_no_path_leads_out_of_the_folder(run, photos, tmp_path, dest):
    elsewhere = {"bytes": None, "path": str(photos / "b/p 0.jpg")}
    cut = {"bytes": CELLS[1]["bytes"][:-200], "path": "cut.jpg"}
    columns = {"image": [CELLS[0], elsewhere, cut, None, CELLS[2]], "label": [0, 0, 0, 0, None]}
    report = ofpipe.convert(
        write_parquet(tmp_path / "repo/a.parquet", columns), dest, skip_bad=True
    )
    assert [error.record for error in report.skipped] == [1, 2, 3, 4]
    assert "record 2, cut.jpg: truncated" in str(report.skipped[1])
    assert report.images == 1


def test_shards_with_other_classes_are_refused(run, tmp_path, dest):
    for name, classes in ("a", ["x", "y"]), ("b", ["y", "x"]):
        write_parquet(
            tmp_path / f"repo/{name}.parquet", {"image": CELLS[:1], "label": [0]}, label=classes
        )
    run("convert", "repo", dest).assert_error("b.parquet", "differ")


def test_a_cut_file_and_a_missing_pyarrow(run, tmp_path, dest, monkeypatch):
    path = write_parquet(tmp_path / "a.parquet", {"image": CELLS})
    path.write_bytes(path.read_bytes()[:-50])
    run("convert", path, dest).assert_error("a.parquet", "cannot be read as Parquet")
    monkeypatch.delitem(sys.modules, "ofpipe._convert.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    run("convert", path, dest).assert_error("pip install pyarrow")
    with pytest.raises(ImportError):
        ofpipe.convert(path, dest)


@pytest.mark.parametrize("kind", ["Parquet", "pairs", "bytes"])
def test_a_column_of_masks_named_label_is_a_field(tmp_path, dest, kind):
    rows = [{"image": CELLS[i], "label": CELLS[i + 3]} for i in range(3)]
    masks = [row["label"]["bytes"] for row in rows]
    if kind == "bytes":
        rows = [row | {"label": mask} for row, mask in zip(rows, masks, strict=True)]
    if kind == "Parquet":
        rows = write_parquet(
            tmp_path / "a.parquet", {key: [r[key] for r in rows] for key in rows[0]}
        )
    assert not ofpipe.convert(rows, dest, keep_order=True).has_labels
    key = "label/bytes" if kind == "Parquet" else "label"
    assert ofpipe.OFRecordDataset(dest).column(key).tolist() == masks
