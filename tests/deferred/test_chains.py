"""Seeded random calls on odd files give the same results or errors, deferred and plain."""

import os
import random

import pytest
import torch
from deferred.chains import run_chain
from PIL import ImageFile
from support import ROOT, mixed_images
from support.loaders import KINDS, Made, assert_same, seed_all
from support.pngs import GRAY, KINDS_OF_PNG, RGB, any_png

CHAINS = int(os.environ.get("OFPIPE_CHAINS", 1200))
ODD = [path.read_bytes() for path in sorted(ROOT.glob("tests/data/odd/*_a.*"))]
PNGS = [
    any_png(kind, 40 + i, 50 - i, i, late=[(b"tEXt", b"date\0today")] * (i % 2))[0]
    for i, kind in enumerate([*KINDS_OF_PNG, *[(8, RGB), (8, GRAY)] * 4])
]
FILES = [*ODD, *mixed_images(len(ODD)), *PNGS]

pytestmark = pytest.mark.filterwarnings("ignore")


def damaged(file, r):
    place = r.randrange(len(file) or 1)
    if r.random() < 0.3:
        return file[:place] + r.choice([b"", b"\xff\xd9"])
    return file[:place] + r.randbytes(r.randrange(3)) + file[place + r.randrange(3) :]


def result_of(number):
    r = random.Random(number)
    file = r.choice(FILES)
    seed_all(number)
    is_spoilt = file.startswith((b"\xff\xd8", b"\x89PNG")) and r.random() < 0.1
    return run_chain(damaged(file, r) if is_spoilt else file, r), torch.rand(())


@pytest.mark.parametrize(("workers", "allows_cut_files"), [(0, False), (0, True), (1, False)])
def test_any_chain(workers, allows_cut_files, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", allows_cut_files)
    first = CHAINS * (workers + 2 * allows_cut_files)
    numbers = range(first, first + CHAINS // (1 + 3 * workers))
    options = {"batch_size": 4, "num_workers": workers, "collate_fn": list}
    ours, theirs = (kind(Made(numbers, result_of), **options) for kind in KINDS)
    for start, pair in zip(numbers[::4], zip(ours, theirs, strict=True), strict=True):
        for number, results in enumerate(zip(*pair, strict=True), start):
            try:
                assert_same(*results)
            except AssertionError as error:
                raise AssertionError(f"chain {number} differs") from error
    of_pillows = sum(count for place, count in ours.stats.exits.items() if place.is_file)
    assert ours.stats.images - of_pillows > len(numbers) // 3
