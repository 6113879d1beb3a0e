"""Checkpoints of the last release go on with the same samples, however the source is listed now."""

import json

import pytest
from support import DATA
from support.sources import lines, put, tar_of, zip_of

import ofpipe

NAMES = [f"{folder}/{number}é.ppm" for number in (3, 10, 2) for folder in ("dog", "cat", "a b")]
STORED = DATA / "formats/in-place-v1.json"


def write_sources():
    """The images need no encoder, since an archive's fingerprint has their sizes."""
    images = {f"p/{name}": b"P5 2 2 255 " + bytes([i, 1, 2, 3]) for i, name in enumerate(NAMES)}
    shard = {}
    for i, data in enumerate(images.values()):
        shard |= {f"{99 - i}.ppm": data, f"{99 - i}.cls": b"%d" % ((7 * i + 2) % 5)}
    put(images | {"a.tar": tar_of(images), "a.zip": zip_of(images), "shard.tar": tar_of(shard)})
    put({"names.csv": lines(*(f"{path},{path.split('/')[1]}" for path in images))})
    put({"numbers.txt": lines(*(f"{path} {(7 * i + 2) % 5}" for i, path in enumerate(images)))})


def loader_of(source):
    return ofpipe.ImageLoader(source, 2, 2, fields=["class/label", "filename"], seed=1)


def rest_of(batches):
    return [[labels.tolist(), [name.decode() for name in names]] for _, labels, names in batches]


@pytest.mark.parametrize("source", ["p", "a.tar", "a.zip", "shard.tar", "names.csv", "numbers.txt"])
def test_a_checkpoint_goes_on(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sources()
    stored, loader = json.loads(STORED.read_text())[source], loader_of(source)
    loader.load_state_dict(stored["state"])
    assert rest_of(loader) == stored["rest"]
