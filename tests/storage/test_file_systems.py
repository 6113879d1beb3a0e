"""File systems of fsspec that are not asynchronous: archives, and those that work as hf:// does."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from support import assert_same_batches, label_of, run_python
from support.web_server import dataset, labels

from ofpipe import ImageLoader, OFRecordDataset
from ofpipe._storage import retry


class Hub(AbstractFileSystem):
    """Local files behind fsspec's buffered file."""

    protocol, cachable = "hub", False
    version_key, fetched, refusals = "blob_id", [], []

    def info(self, path, **_):
        status, kind = os.stat(path), "directory" if os.path.isdir(path) else "file"
        return {"name": path, "size": status.st_size, "type": kind, self.version_key: status.st_ino}

    def ls(self, path, **_):
        return [self.info(f"{path}/{name}") for name in os.listdir(path)]

    def _open(self, path, mode="rb", block_size=None, **_):
        return HubFile(self, path, mode, block_size)


class HubFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        if Hub.refusals:
            raise Hub.refusals.pop()
        Hub.fetched.append(len(data := Path(self.path).read_bytes()[start:end]))
        return data


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fsspec.register_implementation("hub", Hub, clobber=True)


def error_with(**attributes):
    error = OSError("refused")
    vars(error).update(attributes)
    return error


def test_a_record_costs_about_its_own_bytes():
    data = OFRecordDataset(f"hub://{dataset(50)}")
    Hub.fetched.clear()
    assert len(data[0]["encoded"][0]) < sum(Hub.fetched) < os.path.getsize("d/part-00000") / 25


@pytest.mark.parametrize("key", ["blob_id", "sha", "CRC", "content_hash", "updated"])
def test_the_cache_takes_each_kind_of_version(monkeypatch, key):
    monkeypatch.setattr(Hub, "version_key", key)
    for label in 1, 2:
        dataset(5, folder=f"d{label}", extra=lambda _, label=label: {"class/label": label})
        Path("d").unlink(missing_ok=True)
        Path("d").symlink_to(f"d{label}")
        assert labels("hub://d", cache_dir="cache") == [label] * 5


@pytest.mark.parametrize("name", ["same", "other{}"])
def test_the_cache_tells_members_of_one_name_size_and_time_apart(name):
    for label in 1, 2:
        folder = dataset(
            5, folder=f"{label}/d", extra=lambda _, label=label: {"class/label": label}
        )
        for path in folder.rglob("*"):
            os.utime(path, (1e9, 1e9))
        archive = shutil.make_archive(name.format(label), "tar", str(label), "d")
        os.utime(archive, (label, label))
        assert labels(f"tar://d::file://{archive}", cache_dir="cache") == [label] * 5


@pytest.mark.parametrize("refusal", [OSError("Forbidden: b/bucket/o"), error_with(code=401)])
def test_a_bucket_that_forbids_listing_as_gcsfs_does(monkeypatch, refusal):
    def info(self, path, **_):
        if not os.path.isfile(path):  # gcsfs goes on to look for a folder
            raise refusal
        return told(self, path)

    told = Hub.info
    monkeypatch.setattr(Hub, "info", info)
    monkeypatch.setattr(Hub, "ls", info)
    data = OFRecordDataset([f"hub://{dataset(3)}/part-00000"], retries=0)
    assert (data[2]["class/label"], data.classes) == (label_of(2), None)
    with pytest.raises(PermissionError, match="pass a list of the parts"):
        OFRecordDataset("hub://d", retries=0)


def test_retry_after_is_found_in_an_errors_response(monkeypatch):
    data, pauses = OFRecordDataset(f"hub://{dataset(3)}"), []
    response = SimpleNamespace(status_code=403, headers={"retry-after": "20"})
    monkeypatch.setattr(Hub, "refusals", [error_with(response=response)])
    monkeypatch.setattr(retry, "pause", pauses.append)
    assert data[1]["class/label"] == label_of(1)
    assert [int(pause) for pause in pauses] == [20]


@pytest.mark.parametrize("chain", ["tar://d", "dir://d::tar://"])
def test_threads_do_not_move_each_others_position_in_an_archive(chain):
    dataset(96, 3, extra=lambda _: {"padding": bytes(100_000)})
    archive = shutil.make_archive("all", "tar", ".", "d")
    expected = list(ImageLoader("d", 16, 8, seed=0))
    for _ in range(2):
        loader = ImageLoader(f"{chain}::file://{archive}", 16, 8, seed=0)
        assert_same_batches(list(loader), expected)


def test_a_forked_process_does_not_move_its_parents_position_in_an_archive():
    dataset(40, index=False, extra=lambda _: {"padding": bytes(10_000)})
    code = """
        import os, sys, ofpipe
        data = ofpipe.OFRecordDataset(sys.argv[1])
        data[0]
        if (child := os.fork()) == 0:
            data[30]
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        print(data[1]["class/label"][0])
    """
    result = run_python(code, f"tar://d::file://{shutil.make_archive('all', 'tar', '.', 'd')}")
    assert result.stdout == f"{label_of(1)}\n", result.stderr
