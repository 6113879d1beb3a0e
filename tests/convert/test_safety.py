"""Nothing is lost: bad images, existing datasets, kills, full disks, and ranks."""

import csv
import itertools
import os
import shutil
import subprocess
import sys

import pytest
from support import jpeg, run_python
from support.conversions import interrupt
from support.sources import files_in, images_in, photo_files, write_files, write_tar

import ofpipe

CUT = jpeg(64, 64)[:-99]


def assert_does_not_open(dest):
    with pytest.raises(ofpipe.DataError, match="incomplete"):
        ofpipe.OFRecordDataset(dest)


def test_a_bad_image_stops_the_run_or_is_listed(run, photos, dest):
    write_files(photos, {"b/[red]\x1b.jpg": CUT})
    run("convert", photos, dest).assert_error(r"[red]\x1b.jpg", "truncated", "--skip-bad")
    assert not dest.exists()
    assert "skipped as bad: 1" in run("convert", photos, dest, "--skip-bad", "--parts", 25).out
    assert images_in(dest) == photo_files()
    parts = sorted(dest.glob("part-*"))  # the one that would be empty is left out
    assert [part.name for part in parts] == [f"part-{i:05d}" for i in range(24)]
    assert all(part.stat().st_size for part in parts)
    (row,) = csv.DictReader((dest / "ofpipe-skipped.csv").read_text().splitlines())
    assert row["image"].endswith(r"b/[red]\x1b.jpg")
    assert row["cause"].startswith("truncated")


def test_the_list_of_bad_images_holds_no_formula(tmp_path, dest):
    files = {"=cmd/1.jpg": CUT, "a/1.jpg": jpeg(8, 8)}
    ofpipe.convert(write_tar(tmp_path / "a.tar", files), dest, skip_bad=True)
    assert '\n"\'=cmd/1.jpg"' in (dest / "ofpipe-skipped.csv").read_text()


def test_only_bad_images_make_no_dataset(run, tmp_path, dest):
    source = write_files(tmp_path / "source", {"1.jpg": CUT})
    run("convert", source, dest, "--skip-bad").assert_error("every image is bad", "1.jpg")
    assert_does_not_open(dest)


def test_a_dataset_is_replaced_only_when_asked_and_only_by_a_whole_one(run, photos, converted):
    (converted / "notes.txt").write_text("mine")
    before = files_in(converted)
    run("convert", photos, converted).assert_error("already holds a dataset", "--overwrite")
    assert files_in(converted) == before
    write_files(photos, {"b/new.jpg": CUT})
    run("convert", photos, converted, "--overwrite", "--parts", 25).assert_error("new.jpg")
    assert files_in(converted).items() >= before.items()
    assert images_in(converted) == photo_files()
    run("convert", photos, converted, "--skip-bad").assert_error("already holds a dataset")
    write_files(photos, {"b/new.jpg": jpeg(9, 9)})
    assert run("convert", photos, converted, "--overwrite").status == 0
    run("convert", photos, "clean")
    assert files_in(converted) == files_in("clean") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("packed", [False, True])
def test_finished_parts_are_reused(photos, converted, tmp_path, dest, packed):
    source = write_tar(tmp_path / "a.tgz", photo_files(), "w:gz") if packed else photos
    interrupt(source, dest)
    assert_does_not_open(dest)
    calls = []
    report = ofpipe.convert(source, dest, parts=4, progress=lambda *call: calls.append(call))
    assert (report.parts_reused, report.images, calls[-1]) == (2, 24, (12, 12))
    assert files_in(dest) == files_in(converted)


def test_a_run_that_stops_keeps_only_its_finished_parts(tmp_path, dest):
    interrupt(write_tar(tmp_path / "a.tgz", photo_files(), "w:gz"), dest)
    left = [path.suffix for path in sorted(dest.glob("ofpipe-staging/[0-9]*"))]
    assert left == [".idx", ".part", ".receipt"] * 2


def test_a_part_is_not_reused_after_its_image_or_an_option_changed(photos, converted, dest):
    interrupt(photos, dest)
    name = ofpipe.OFRecordDataset(converted)[0]["filename"][0].decode()
    changed = photo_files()[name].replace(b"JFIF\0\1\1", b"JFIF\0\1\2")
    assert changed != photo_files()[name]
    write_files(photos, {name: changed})
    assert ofpipe.convert(photos, dest, parts=4).parts_reused == 1
    assert images_in(dest)[name] == changed
    interrupt(photos, dest, overwrite=True, max_side=20)
    assert ofpipe.convert(photos, dest, parts=4, overwrite=True).parts_reused == 0


def test_two_conversions_do_not_share_a_folder(photos, converted, dest):
    def intrude(*_):
        with pytest.raises(OSError, match="another conversion"):
            ofpipe.convert(photos, dest, seed=5)

    ofpipe.convert(photos, dest, parts=4, progress=intrude)
    assert files_in(dest) == files_in(converted)


# Forks once for each step, and kills the child as it is about to change a name for the nth time.
KILL_AT_EACH_STEP = """
    import itertools, os, shutil, signal, sys
    from ofpipe import convert

    source, old, dests = sys.argv[1:]
    convert(source, f"{dests}/clean", parts=2)
    for step in itertools.count():
        if old:
            shutil.copytree(old, f"{dests}/{step}")
        if os.fork() == 0:
            steps = itertools.count()
            def hook(event, _):
                if event in ("os.rename", "os.remove", "os.rmdir") and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(hook)
            convert(source, f"{dests}/{step}", parts=2, overwrite=bool(old))
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(status)
"""


@pytest.mark.parametrize("replacing", [False, True])
def test_a_kill_at_any_step_leaves_a_whole_dataset_or_none(converted, tmp_path, replacing):
    new = {f"{i % 2}/{i}.jpg": jpeg(16, 16, i) for i in range(4)}
    source, dests = write_files(tmp_path / "new", new), tmp_path / "dests"
    result = run_python(KILL_AT_EACH_STEP, source, converted if replacing else "", dests)
    assert result.returncode == 0, result.stderr
    seen = []
    for dest in itertools.takewhile(os.path.exists, (dests / str(i) for i in itertools.count())):
        try:
            images = images_in(dest)
            seen.append("new" if images == new else "old")
            assert images in (new, photo_files())
        except ofpipe.DataError as error:
            assert "incomplete" in str(error)
            seen.append("none")
        if seen[-1] != "new":
            ofpipe.convert(source, dest, parts=2, overwrite=replacing)
            assert files_in(dest) == files_in(dests / "clean")
    states = [state for state, _ in itertools.groupby(seen)]
    assert states == ["old"] * replacing + ["none", "new"]


def test_a_full_disk(photos, tmp_path, dest):
    converted = tmp_path / "clean"
    ofpipe.convert(photos, converted, parts=4, seed=1)
    sizes = [path.stat().st_size for path in sorted(converted.glob("part-*"))]
    assert sizes[0] < max(sizes)
    code = """
        import resource, sys
        from ofpipe._cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
        main(sys.argv[2:])
    """
    result = run_python(code, max(sizes) - 1, "convert", photos, dest, "--parts=4", "--seed=1")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"{dest}: File too large; with more room, the same command goes on" in line
    assert_does_not_open(dest)
    assert ofpipe.convert(photos, dest, parts=4, seed=1).parts_reused == sizes.index(max(sizes))
    assert files_in(dest) == files_in(converted)


def test_the_last_rank_puts_the_dataset_in_place(run, photos, converted, dest, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "5")  # one has no part
    for rank in 3, 0, 4, 1, 2:
        monkeypatch.setenv("RANK", str(rank))
        result = run("convert", photos, dest, "--parts", 4)
        assert ("Wrote 24 images" in result.out) == (rank == 2)
        if rank != 2:
            assert_does_not_open(dest)
    assert files_in(dest) == files_in(converted)


def test_ranks_that_disagree_make_no_dataset(photos, dest):
    for rank in 0, 1:
        report = ofpipe.convert(photos, dest, parts=4, seed=rank, rank=rank, world_size=2)
        assert report.waiting_for == [1 - rank]
    assert_does_not_open(dest)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"path,label,note\n0.jpg,0,x\n1.jpg,1,y\n"),
        ("a.jsonl", b'{"path": "0.jpg", "label": 0}\n{"path": "1.jpg", "label": 1, "note": "y"}'),
    ],
    ids=["csv", "jsonl"],
)
def test_ranks_may_see_a_list_under_other_paths(name, content, tmp_path, dest):
    files = {name: content, "0.jpg": jpeg(8, 8), "1.jpg": jpeg(9, 9)}
    for rank in 0, 1:
        source = write_files(tmp_path / f"mount{rank}", files) / name
        report = ofpipe.convert(source, dest, parts=2, rank=rank, world_size=2)
    assert report.waiting_for == []
    assert len(ofpipe.OFRecordDataset(dest)) == 2


def test_a_file_that_ends_in_a_dot_does_not_replace_its_image(tmp_path, dest):
    source = write_files(tmp_path / "source", {"a.jpg": jpeg(8, 8), "a.": jpeg(9, 9)})
    ofpipe.convert(source, dest)
    assert images_in(dest) == {"a.jpg": jpeg(8, 8)}


def test_torchrun(photos, converted, dest):
    shutil.copytree(converted, dest)
    shutil.copy(dest / "part-00000", dest / "part-00004")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "ofpipe", "convert", photos, dest, "--parts", "4", "--overwrite"]
    result = subprocess.run([*launcher, *local, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "has written its 2 parts" in result.stdout
    assert files_in(dest) == files_in(converted)


def test_overwrite_keeps_a_file_of_the_users_among_the_index(run, photos, dest):
    run("convert", photos, dest)
    (notes := dest / "ofpipe-index/notes.txt").write_text("mine")
    assert run("convert", photos, dest, "--overwrite").status == 0
    assert notes.read_text() == "mine"


def test_overwrite_removes_no_file_that_is_no_part(run, photos, dest):
    """Map-reduce jobs name their text output so."""
    before = files_in(write_files(dest, {"part-00007": b"id,count\n1,2\n"}))
    run("convert", photos, dest, "--overwrite").assert_error("part-00007 is no part")
    assert files_in(dest) == before
