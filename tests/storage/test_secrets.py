"""No credential is shown or stored, and no cache opens private data to other users."""

import os
import shutil
import stat
import traceback
from pathlib import Path

import pytest
from support.sources import tar_of, write_files
from support.web_server import FILES, dataset, serving

import ofpipe
from ofpipe._base.errors import printable, shortened
from ofpipe._cli import main

server = pytest.fixture(serving)
SECRET = "c2VjcmV0"


def assert_clean(error):
    assert SECRET not in "".join(traceback.format_exception(error))
    while error:
        assert SECRET not in f"{error!r} {error.args} {vars(error)}"
        error = error.__cause__ or error.__context__


@pytest.fixture(params=["password", "query", "header", "chain"])
def opened(server, request):
    """Gives a function that opens a path on the server with one kind of credential."""

    def open_at(path, **options):
        url = f"{server.url}/{path}"
        if request.param == "header":
            options["storage_options"] = {"headers": {"Authorization": f"Bearer {SECRET}"}}
        elif request.param == "password":
            url = url.replace("://", f"://me:{SECRET}@")
        elif request.param == "query":
            url += f"?sp=r&sig={SECRET}"
        else:
            shutil.make_archive("all", "tar", ".", "d")
            url = f"tar://{path}::{server.url}/all.tar?sig={SECRET}"
            options["storage_options"] = {"http": {"cache_type": "none"}}
        return ofpipe.OFRecordDataset(url, retries=0, **options)

    return open_at


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p#s/w@rd@host:80/a?sig=b/c&d=e: gone", "https://host:80/a: gone"),
        ("url='https://token@host/my data?x=1', more", "url='https://host/my data', more"),
        ("tar://d::s3://key:a/b@bucket/d.tar", "tar://d::s3://bucket/d.tar"),
        ("/home/https:/me:pass@host/a?token", "/home/https:/host/a"),
        ("hf://datasets/me/set@main/part-0?", None),
        ("http://[::1]:80/a@2x.jpg http://host:80/a@2x.jpg", None),
        ("photos/a@2x.jpg?w=100", None),
    ],
)
def test_a_url_is_shown_without_its_login_and_query(text, shown):
    assert printable(text) == (shown or text)


def test_a_long_message_is_not_cut_within_a_url():
    assert SECRET not in shortened(f"{'a' * 600} https://host/a?{'b' * 600}&sig={SECRET}")


@pytest.mark.parametrize("status", [403, 404, 500])
def test_no_error_holds_a_secret(server, opened, status):
    data = opened(f"{dataset(3)}/part-00000")
    server.intercept = lambda _: status
    for action in lambda: data[0], lambda: opened("d/part-00000"):
        with pytest.raises((OSError, ofpipe.DataError), match="part-00000") as caught:
            action()
        assert_clean(caught.value)


def test_nor_does_a_warning_the_log_or_a_stored_file(opened, caplog):
    dataset(4, index=False, extra=lambda i: {"encoded": b"bad"} if i == 1 else {})
    with pytest.warns(UserWarning) as warned:
        data = opened("d/part-00000", cache_dir="cache")
    list(loader := ofpipe.ImageLoader(data, 2, 8, on_error="skip"))
    assert "part-00000, record 1" in caplog.text
    stored = [(path, path.read_bytes()) for path in Path("cache").iterdir()]
    shown = [*map(str, warned), caplog.text, loader, data, loader.state_dict(), stored]
    assert SECRET not in repr([shown, [vars(error) for error in loader.skipped]])


@pytest.mark.parametrize(
    "action",
    [
        lambda url: ofpipe.OFRecordDataset(f"tar://d::{url}"),
        lambda url: ofpipe.OFRecordDataset([url.replace("me:", "me" * 30 + ":"), 7]),
        lambda url: ofpipe.OFRecordDataset(url.replace(SECRET, f"{SECRET}/x", 1)),
        lambda url: ofpipe.OFRecordDataset(dataset(1), cache_dir=url),
        lambda url: ofpipe.ImageLoader(dataset(1), 1, index_dir=url),
        lambda url: ofpipe.InPlaceDataset(url),
        lambda url: ofpipe.OFRecordWriter(url),
        lambda url: ofpipe.convert(url, "out"),
    ],
)
def test_nor_does_the_refusal_of_a_url(server, action):
    url = f"{server.url}/absent.tar?sig={SECRET}".replace("://", f"://me:{SECRET}@")
    with pytest.raises((OSError, ValueError, TypeError, ofpipe.DataError)) as caught:
        action(url)
    assert_clean(caught.value)


@pytest.mark.parametrize("command", ["info", "verify", "index"])
def test_nor_does_a_command(server, capsys, command):
    (dataset(3) / "ofpipe-index/part-00000.idx").write_bytes(b"damaged")
    (Path("d") / "part-00000").write_bytes(b"damaged")
    with pytest.raises(SystemExit):
        main([command, f"{server.url}/d?sig={SECRET}".replace("://", f"://me:{SECRET}@")])
    printed = "".join(capsys.readouterr())
    assert "part-00000" in printed and SECRET not in printed


@pytest.fixture
def usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kind", ["index", "pages"])
@pytest.mark.parametrize("exists", [False, True])
def test_only_the_user_can_read_a_cache(usual_umask, kind, exists):
    def use():
        if kind == "pages":
            return list(ofpipe.OFRecordDataset("d", cache_dir=folder))
        return list(ofpipe.ImageLoader("a.tar", 1, 8, fields=(), index_dir=folder))

    folder = Path("cache")
    dataset(3), write_files(Path(), {"a.tar": tar_of({"0.jpg": FILES[0]})})
    if exists:
        folder.mkdir()
    for _ in range(2):
        use()
        assert {mode_of(path) for path in folder.iterdir()} == {0o600}
        for path in folder.iterdir():
            path.chmod(0o644)  # as an earlier release left it
    assert mode_of(folder) == (0o755 if exists else 0o700)


def test_an_index_beside_a_part_is_as_readable_as_the_part(usual_umask):
    part = dataset(3, index=False) / "part-00000"
    for mode in 0o600, 0o644, 0o640:
        part.chmod(mode)
        ofpipe.build_index("d")
        assert mode_of(Path("d/ofpipe-index/part-00000.idx")) == mode


def test_classes_from_a_url_load_and_show_no_password(server):
    folder = dataset(2)
    (folder / "ofpipe-dataset.json").write_text('{"version": 1, "classes": ["dog", "cat"]}')
    write_files(Path("photos"), {"cat/1.jpg": FILES[0], "dog/2.jpg": FILES[1]})
    url = server.url.replace("://", f"://me:{SECRET}@")
    for end in "d", "d/ofpipe-dataset.json":
        assert ofpipe.InPlaceDataset("photos", classes=f"{url}/{end}").classes == ["dog", "cat"]
    for end in "gone/ofpipe-dataset.json", "names.txt":
        with pytest.raises(FileNotFoundError) as caught:
            ofpipe.InPlaceDataset("photos", classes=f"{url}/{end}")
        assert_clean(caught.value)


def test_a_reader_takes_a_signed_folder(server):
    dataset(4, 2)
    server.query = f"sig={SECRET}"
    url = f"{server.url}/d?{server.query}"
    reader = ofpipe.nn.OFRecordReader(url, 4, 2, part_name_suffix_length=5)
    assert len(reader()) == 4
    assert SECRET not in f"{reader!r} {reader.state_dict()}"
