"""The listing of archives is kept with the index, and serves only while they are unchanged."""

import os
import tarfile

import pytest
from support.sources import put, small, tar_of

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def shard(*labels):
    files = {f"{i}.jpg": small(i) for i in range(len(labels))}
    return tar_of(files | {f"{i}.cls": b"%d" % label for i, label in enumerate(labels)})


@pytest.fixture
def opened(monkeypatch):
    """Gives the labels, and whether a tar's headers were read for them."""
    calls, real = [], tarfile.TarFile.next
    monkeypatch.setattr(tarfile.TarFile, "next", lambda tar: calls.append(1) or real(tar))

    def opened(data="*.tar", **options):
        calls.clear()
        return ofpipe.InPlaceDataset(data, **options).column("class/label").tolist(), bool(calls)

    put({"a.tar": shard(1, 2), "b.tar": shard(3)})
    return opened


def test_shards_are_read_once(opened):
    assert [opened(), opened()] == [([1, 2, 3], True), ([1, 2, 3], False)]
    assert opened("b.tar") == ([3], True)
    assert ofpipe.InPlaceDataset("*.tar")[1]["encoded"] == [small(1)]


def test_a_shard_of_the_same_size_and_time_is_read_again(opened):
    opened()
    before = os.stat("a.tar")
    put({"a.tar": shard(7, 8)})
    os.utime("a.tar", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opened() == ([7, 8, 3], True)


def test_other_options_do_not_get_its_labels(opened):
    put({"a.tar": tar_of({"0.jpg": small(0), "0.json": b'{"label": 1, "pose": 5}'})})
    assert (opened("a.tar")[0], opened("a.tar", label_key="pose")[0]) == ([1], [5])


def test_a_damaged_listing_is_made_again(opened, cache_folder):
    opened()
    (kept,) = cache_folder.glob("*.listing")
    content = kept.read_bytes()
    for damaged in content[:-9], content[:-20] + b"?" + content[-19:], b"":
        kept.write_bytes(damaged)
        assert opened() == ([1, 2, 3], True)
    assert opened() == ([1, 2, 3], False)


def test_it_can_be_turned_off_and_cleared(run, opened, cache_folder):
    assert opened(index_dir=False)[1] and not cache_folder.exists()
    opened()
    assert run("cache", "--clear").status == 0
    assert not [*cache_folder.iterdir()]
