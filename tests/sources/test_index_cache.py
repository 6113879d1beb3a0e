"""The index that makes itself never costs more than speed."""

import errno
import os
import resource
import shutil
import warnings
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from support import assert_same_batches, jpeg, write_images
from support.in_place import BASELINE, FILES, IMAGES, loader_of, make, walked
from support.sources import files_in, tar_of, write_files
from torchvision.datasets import ImageFolder

import ofpipe
from ofpipe._storage.local import LocalStorage


@pytest.fixture
def folder(tmp_path):
    return make("folder", tmp_path / "photos")


@contextmanager
def warnings_of_the_index():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", RuntimeWarning)
        yield caught


def test_it_says_once_where_it_lies(folder, cache_folder, capsys):
    walked(loader_of(folder)), walked(loader_of(folder))
    (notice,) = capsys.readouterr().err.splitlines()
    assert all(str(text) in notice for text in [folder, cache_folder, "3%", "ofpipe cache"])


def test_false_stores_and_keeps_nothing(folder, cache_folder):
    loader = loader_of(folder, index_dir=False)
    assert [walked(loader), walked(loader)] == [BASELINE] * 2
    assert not cache_folder.exists()
    walked(loader_of(folder))
    assert walked(loader_of(folder, index_dir=False)) == BASELINE


def test_unindexed_parts_get_one(tmp_path, backend):
    parts = write_images(tmp_path / "parts", IMAGES, index=False)
    before, loader = files_in(parts), loader_of(parts)
    assert [walked(loader), walked(loader), walked(loader_of(parts))] == [BASELINE, 0, 0]
    fields = {"fields": ["filename", "class/label"], "backend": backend}
    stored, plain = loader_of(parts, **fields), loader_of(parts, index_dir=False, **fields)
    assert_same_batches(list(stored), list(plain))
    assert files_in(parts) == before


def test_ranks_share_it(folder):
    ranks = [loader_of(folder, train=False, rank=rank, world_size=2) for rank in range(2)]
    opened_before = loader_of(folder)
    assert sum(len(batch[0]) for loader in ranks for batch in loader) == len(IMAGES)
    assert walked(opened_before) == 0


@pytest.mark.parametrize("kind", ["folder", "tar", "parts"])
@pytest.mark.parametrize("reopens", [False, True])
def test_a_file_of_the_same_size_and_time_is_walked_again(kind, reopens, tmp_path):
    def write(images, place):
        if kind == "parts":
            return write_images(place, images, index=False)
        files = dict(zip(FILES, images, strict=False))
        return write_files(place, files if kind == "folder" else {"a.tar": tar_of(files)})

    old = [jpeg(80, 64, seed).ljust(9000, b"\0") for seed in range(12)]
    new = [*old[:5], jpeg(64, 96, 99).ljust(9000, b"\0"), *old[6:]]
    loader = loader_of(data := write(old, tmp_path / "data"))
    assert walked(loader, old) == 12
    for name, content in files_in(write(new, tmp_path / "new")).items():
        status = (data / name).stat()
        assert status.st_size == len(content)
        (data / name).write_bytes(content)
        os.utime(data / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    loader = loader_of(data) if reopens else loader
    assert [walked(loader, new), walked(loader, new), walked(loader_of(data), new)] == [1, 0, 0]


@pytest.mark.parametrize("suffix", [".keys", ".entries", ".json"])
@pytest.mark.parametrize("harm", ["cut", "flipped", "noise", "removed"])
def test_damage_costs_one_warning_at_most_and_heals(folder, cache_folder, suffix, harm):
    """A kill leaves a file cut, since they are only appended to."""
    walked(loader_of(folder))
    rng, (path,) = np.random.default_rng(0), cache_folder.glob(f"*{suffix}")
    content = np.fromfile(path, np.uint8)
    if harm == "flipped":
        content[rng.integers(12, len(content), 30)] ^= 0x41
    kept = content[: len(content) // 2 + 3] if harm == "cut" else content
    path.write_bytes(rng.bytes(len(content)) if harm == "noise" else kept.tobytes())
    if harm == "removed":
        path.unlink()
    with warnings_of_the_index() as caught:
        assert (walked(loader_of(folder)) > 0) == (suffix != ".json")
        assert walked(loader_of(folder)) == 0
    assert len(caught) <= 1
    assert caught or harm != "noise" or suffix == ".json"


def test_an_entry_that_was_not_read_is_not_taken_from_reused_memory(folder, monkeypatch):
    def failing(storage, spans):
        memory, errors = read(storage, spans)
        return memory, errors + errno.ENOENT  # the core reads the images, so these are entries

    walked(loader_of(folder))
    read = LocalStorage.read
    monkeypatch.setattr(LocalStorage, "read", failing)
    assert walked(loader_of(folder)) == BASELINE


def test_a_home_that_cannot_be_written_warns_once(folder, cache_folder):
    cache_folder.parent.write_bytes(b"")  # permissions would not stop root
    with warnings_of_the_index() as caught:
        loader = loader_of(folder)
        assert [walked(loader), walked(loader)] == [BASELINE] * 2
    assert ["costs only speed" in str(warning.message) for warning in caught] == [True]


def test_a_full_disk_warns_once(folder, capsys):
    loader, before = loader_of(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    with warnings_of_the_index() as caught:
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, before[1]))
        try:
            walked(loader), walked(loader)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert walked(loader_of(folder)) > 0 == walked(loader_of(folder))
    assert len(caught) == 1


def test_clearing_under_a_running_loader(folder, cache_folder):
    walked(loader_of(folder))
    loader = loader_of(folder)
    next(iter(loader))
    shutil.rmtree(cache_folder)
    with warnings_of_the_index() as caught:
        walked(loader), walked(loader_of(folder))
        assert walked(loader_of(folder)) == 0
    assert not caught


def test_the_total_is_bounded_and_the_oldest_goes(tmp_path, cache_folder, monkeypatch, run):
    def size():
        return sum(map(len, files_in(cache_folder).values()))

    folders = [make("folder", tmp_path / name) for name in "abc"]
    run("index", folders[0])
    monkeypatch.setattr(ofpipe.limits, "max_index_bytes", limit := 5 * size() // 2)
    for data in folders[1:]:
        assert run("index", data).status == 0
    assert size() <= limit
    assert [str(data) in run("cache").out for data in folders] == [False, True, True]
    monkeypatch.setattr(ofpipe.limits, "max_index_bytes", 500)
    with pytest.warns(RuntimeWarning, match="max_index_bytes"):
        walked(loader_of(folders[0]))


@pytest.mark.parametrize(
    ("kind", "subfolder"),
    [("folder", ""), ("folder", ".a/b"), ("paths", "index"), ("list", "index")],
)
def test_an_index_among_the_images_is_no_class(kind, subfolder, tmp_path):
    data = make(kind, folder := tmp_path / "photos")
    before = ImageFolder(folder).samples

    def opened():
        with pytest.warns(UserWarning, match="would be a class") if subfolder else nullcontext():
            return loader_of(data, index_dir=folder / subfolder)

    state = (loader := opened()).state_dict()
    walked(loader)
    again = opened()
    again.load_state_dict(state)
    assert walked(again) == 0
    assert ImageFolder(folder).samples == before


@pytest.mark.parametrize("change", ["added", "removed", "renamed", "moved"])
def test_a_checkpoint_from_before_a_change_is_refused(folder, change):
    loader = loader_of(folder)
    walked(loader)
    path = folder / "bee/p08.jpg"
    if change == "added":
        shutil.copy(path, folder / "bee/new.jpg")
    elif change == "removed":
        path.unlink()
    else:
        path.rename(folder / ("bee/p08b.jpg" if change == "renamed" else "cow/p08.jpg"))
    changed = loader_of(folder)
    with pytest.raises(ValueError, match="dataset"):
        changed.load_state_dict(loader.state_dict())
    images = [sample["encoded"][0] for sample in changed.dataset]
    assert walked(changed, images) == (change != "removed")


def test_a_checkpoint_outlasts_a_move_of_the_whole_folder(folder, tmp_path):
    loader = loader_of(folder)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), list(batches)
    moved = loader_of(folder.rename(tmp_path / "elsewhere"))
    moved.load_state_dict(state)
    assert_same_batches(list(moved), rest)


@pytest.mark.parametrize("index_dir", [None, False])
def test_a_rewritten_shard_never_gives_an_image_anothers_label(tmp_path, index_dir):
    def write(order):
        images = {f"{i}.jpg": jpeg(40, 40, n).ljust(3000, b"\0") for i, n in enumerate(order)}
        labels = {f"{i}.cls": b"%d" % n for i, n in enumerate(order)}
        return write_files(tmp_path, {"0.tar": tar_of(images | labels)}) / "0.tar"

    loader = loader_of(shard := write([0, 1]), train=False, index_dir=index_dir)
    before = list(loader)
    write([0, 1])
    assert_same_batches(list(loader), before)
    seen = shard.stat().st_ctime_ns
    while write([1, 0]).stat().st_ctime_ns == seen:  # file times are coarse
        pass
    with pytest.raises(ofpipe.MachineError, match="open the data again"):
        list(loader)


def test_a_user_without_a_home_loads_all_the_same(data, monkeypatch):
    def unknown(uid):
        raise KeyError(uid)

    monkeypatch.delenv("XDG_CACHE_HOME"), monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown)
    assert len(next(iter(loader_of(data)))[0]) == 8  # indexed parts, so nothing is written


def test_the_index_does_not_grow_with_the_epochs(folder, cache_folder):
    walked(loader_of(folder, apply_exif_orientation=True))
    before = files_in(cache_folder)
    for options in {}, {"backend": "pillow"}, {"fields": ["encoded"]}:
        walked(loader_of(folder, **options))
    assert files_in(cache_folder) == before


def test_an_index_among_class_folders_below_a_lists_root_is_no_class(tmp_path):
    make("folder", tmp_path / "train")
    (tmp_path / "l.txt").write_text("".join(f"train/{name}\n" for name in FILES))
    with pytest.warns(UserWarning, match="would be a class"):
        loader = loader_of(tmp_path / "l.txt", index_dir=tmp_path / "train/index")
    walked(loader)
    assert walked(loader) == 0
    assert ImageFolder(tmp_path / "train").classes == ["ant", "bee", "cow"]


def test_a_pipe_in_the_place_of_an_indexed_file_is_a_bad_sample(folder):
    walked(loader := loader_of(folder))
    (folder / "bee/p08.jpg").unlink()
    os.mkfifo(folder / "bee/p08.jpg")
    with pytest.raises(ofpipe.DataError, match=r"p08\.jpg.*no regular file"):
        list(loader)


def test_an_index_of_many_segments_keeps_few_files_open(tmp_path, cache_folder):
    images = [jpeg(48, 40, seed) for seed in range(80)]
    data = write_files(tmp_path, {f"a/{i:02}.jpg": image for i, image in enumerate(images)})
    walked(loader_of(data), images)
    (keys,) = cache_folder.glob("*.keys")
    content = keys.read_bytes()
    for i in range(80):  # as if each image had been indexed by another process
        segment = cache_folder / f"{keys.stem[:-8]}{i:08x}"
        segment.with_suffix(".keys").write_bytes(content[:12] + content[12 + 20 * i :][:20])
        os.link(keys.with_suffix(".entries"), segment.with_suffix(".entries"))
    keys.unlink()
    loader, before = loader_of(data), len(os.listdir("/dev/fd"))
    assert walked(loader, images) == 0
    assert len(os.listdir("/dev/fd")) < before + 10
