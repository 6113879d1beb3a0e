"""Each doubt stops the run, and each argument that its message names settles it."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from support.doubts import DOUBTS, folders
from support.sources import Converted, lines, photo_labels, put, small

import ofpipe

pytestmark = pytest.mark.usefixtures("here")


def keyword(remedy):
    name, _, value = remedy.partition("=")
    return {name: ast.literal_eval(value)}


@pytest.mark.filterwarnings("ignore:passed over")
@pytest.mark.parametrize("name", DOUBTS)
def test_each_keyword_that_is_named_settles_the_doubt(name):
    files, source, message, remedies, options = DOUBTS[name]
    put(files)
    for opened in ofpipe.InPlaceDataset, lambda data, **given: Converted(data, **given).records:
        with pytest.raises(ofpipe.DataError, match=message) as caught:
            opened(source, **options or {})
        assert "--" not in str(caught.value)
        assert set(re.findall(r"`(\w+=[^`]+)`", str(caught.value))) <= set(remedies)
        for remedy, labels in remedies.items():
            assert f"`{remedy.partition('=')[0]}=" in str(caught.value)
            assert photo_labels(opened(source, **options or {}, **keyword(remedy))) == labels, (
                remedy
            )


@pytest.mark.filterwarnings("ignore:passed over")
@pytest.mark.parametrize("name", DOUBTS)
def test_each_flag_that_is_named_settles_the_doubt(run, here, name):
    files, source, message, remedies, options = DOUBTS[name]
    put(files)
    given = [f"--{key.replace('_', '-')}={value}" for key, value in (options or {}).items()]
    refusal = run("convert", source, "out", *given)
    refusal.assert_error()
    assert re.search(message, refusal.err) and "=`" not in refusal.err
    for remedy, labels in remedies.items():
        ((key, value),) = keyword(remedy).items()
        if isinstance(value, list):
            put({"names.txt": lines(*value)})
            value = "names.txt"
        flag = "--no-labels" if value is False else f"--{key.replace('_', '-')} {value}"
        assert flag.split()[0] in refusal.err
        result = run("convert", source, "out", "--overwrite", *given, *shlex.split(flag))
        assert result.status == 0, result.err
        assert photo_labels(ofpipe.OFRecordDataset("out")) == labels, flag


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "name", ["splits", "an image in no class", "numbers", "two other columns", "a validation set"]
)
def test_a_doubt_about_labels_stops_only_those_who_want_labels(run, here, name):
    files, source, message, *_ = DOUBTS[name]
    put(files)
    with pytest.raises(ofpipe.DataError, match=message):
        ofpipe.ImageLoader(source, 9, 8, train=False)
    ((images,),) = ofpipe.ImageLoader(source, 9, 8, train=False, fields=())
    assert len(images) == len(ofpipe.InPlaceDataset(source, labels=False))
    assert re.search(message, run("info", source).out)
    assert run("verify", source).status == 0


def test_labels_that_name_files():
    rows = [{"image": small(i), "label": f"{name}.png"} for i, name in enumerate("ba")]
    with pytest.raises(ofpipe.DataError, match="they name files.*`classes='sorted'`"):
        Converted(rows)
    assert Converted(rows, classes="sorted").labels == [1, 0]
    assert Converted(rows, labels=False).values("label") == [[b"b.png"], [b"a.png"]]


def test_a_link_to_a_class_folder_that_has_gone():
    put(folders("ant", "cow"))
    Path("p/bee").symlink_to("unmounted")
    with pytest.raises(ofpipe.DataError, match="p/bee: the link leads nowhere"):
        ofpipe.InPlaceDataset("p")
