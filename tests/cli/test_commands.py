import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from support import ONEFLOW, jpeg, run_python
from support.sources import write_files

import ofpipe

COMMANDS = ["convert", "index", "info", "verify", "extract", "preview", "bench"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_each_help_has_an_example(run, command):
    assert f"Example: ofpipe {command}" in run(*command.split(), "--help").out


@pytest.mark.parametrize("command", [*COMMANDS, "cache"])
def test_each_help_explains_every_flag(run, command):
    flags = re.split(r"\n  (?=-)", run(command, "--help").out.partition("Example:")[0])[1:]
    assert len(flags) > 1
    for flag in flags:
        assert re.search(r"\s\s\S.*\.(\s|$)", flag, re.DOTALL), flag  # a sentence follows it


@pytest.mark.parametrize("command", COMMANDS)
def test_a_wrong_path_is_one_line(run, tmp_path, command):
    run(command, "absent", *["out"] * (command in ("convert", "extract"))).assert_error("absent")
    assert not os.listdir(tmp_path)


def test_other_errors_are_one_line(run, tmp_path, photos):
    run("index", ONEFLOW / "damaged/cut_payload-0").assert_error("record 2", "truncated")
    write_files(tmp_path, {"empty/notes.md": b"text"})
    run("convert", "empty", "out").assert_error("no images")
    run("convert", "empty/notes.md", "out").assert_error("none of what ofpipe reads")
    run("convert", photos, "empty/notes.md").assert_error("is a file")
    run("convert", photos, "out", "--classes", ONEFLOW / "ids").assert_error("no class names")


def test_index_adds_one_to_oneflows_parts(run, dest):
    shutil.copytree(ONEFLOW / "imagenet", dest)
    assert "12 records" in run("index", dest).out
    assert len(list(dest.glob("ofpipe-index/*.idx"))) == 3


def test_a_newer_description_is_refused_by_name(converted):
    (converted / "ofpipe-dataset.json").write_text('{"version": 2}')
    with pytest.raises(ofpipe.DataError, match=r"ofpipe-dataset.json: .*version 2"):
        ofpipe.OFRecordDataset(converted).classes  # noqa: B018


def test_torch_is_imported_only_to_load_batches(photos, dest, tmp_path):
    code = """
        import sys
        from ofpipe._cli import main
        photos, data, out = sys.argv[1:]
        for line in (
            ["--help"], ["convert", photos, data, "--baseline"], ["index", data], ["info", data],
            ["verify", data], ["extract", data, out],
        ):
            try:
                main(line)
            except SystemExit as ended:
                assert ended.code == 0 and "torch" not in sys.modules, line
    """
    result = run_python(code, photos, dest, tmp_path / "out")
    assert result.returncode == 0, result.stderr


def test_progress_is_plain_lines_in_a_pipe(run, photos, dest):
    (line,) = run("convert", photos, dest).err.splitlines()
    assert line.startswith("converting: 100% of 24 images, ")
    assert line.endswith(" images/s, 0:00:00 left")


def test_progress_is_a_bar_on_a_terminal_and_names_stay_text(photos, dest):
    write_files(photos, {"0/[red]x\x1b]0;title.jpg": jpeg(8, 8)})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ofpipe", "convert", photos, dest]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "PYTHONUTF8": "1"}
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while output := terminal.read(4096):
                    shown += output
            except OSError:  # how Linux says that the other end has closed
                pass
    assert process.returncode == 0
    for text in "━", "images/s", " left", r"[red]x\x1b]0;title.jpg":
        assert text in shown.decode()
