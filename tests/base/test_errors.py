"""Warnings point at the line that called ofpipe."""

import inspect

import pytest
from support import jpeg

import ofpipe


def test_a_warning_points_at_the_callers_line(tmp_path):
    (tmp_path / "class").mkdir()
    for name in "class/0.jpg", "class/1.jpg", "outside.jpg":
        (tmp_path / name).write_bytes(jpeg(20, 15))
    with pytest.warns(UserWarning, match="passed over") as caught:
        ofpipe.InPlaceDataset(tmp_path, classes=["class"])
        line = inspect.currentframe().f_lineno - 1
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)
