"""A gap among numbered shards or parts stops the run."""

from pathlib import Path

import pytest
from support.conversions import write_parquet
from support.sources import Converted, put, small, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def test_a_wide_gap_among_shards():
    put({f"s/x-{i}.tar": tar_of({"0.jpg": small(i), "0.cls": b"1"}) for i in (0, 1, 9)})
    with pytest.raises(ofpipe.DataError, match=r"x-2\.tar: the shard is missing"):
        ofpipe.InPlaceDataset("s")


@pytest.mark.parametrize("source", ["s", "s/*.tar", ["s/000.tar", "s/001.tar", "s/003.tar"]])
def test_a_gap_among_shards(source):
    put({f"s/{i:03}.tar": tar_of({"0.jpg": small(i), "0.cls": b"1"}) for i in (0, 1, 3)})
    with pytest.raises(ofpipe.DataError, match=r"s/002\.tar: the shard is missing"):
        ofpipe.ImageLoader(source, 1, fields=())
    assert len(ofpipe.InPlaceDataset("s/00{0,1,3}.tar")) == 3


def test_the_last_of_so_many_shards_is_missed():
    for i in range(2):
        write_parquet(Path(f"s/train-0000{i}-of-00003.parquet"), {"image": [small(i)]})
    with pytest.raises(ofpipe.DataError, match="train-00002-of-00003.parquet: .*missing"):
        Converted("s")


def test_a_gap_among_parts():
    with ofpipe.OFRecordWriter("d", part_records=1) as writer:
        for i in range(3):
            writer.write({"encoded": small(i), "class/label": i})
    Path("d/part-00001").unlink()
    with pytest.raises(ofpipe.DataError, match="no part number 1"):
        ofpipe.ImageLoader("d", 1)
    assert len(ofpipe.OFRecordDataset(["d/part-00000", "d/part-00002"])) == 2
