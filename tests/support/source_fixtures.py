import pytest

import ofpipe
from ofpipe._cli import main
from support.sources import Result, photo_files, write_files


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """The command line in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Result(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder, with no other test's files beside it."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def photos(tmp_path):
    return write_files(tmp_path / "photos", photo_files())


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def converted(photos, tmp_path):
    """`photos` in four parts."""
    ofpipe.convert(photos, tmp_path / "converted", parts=4)
    return tmp_path / "converted"
