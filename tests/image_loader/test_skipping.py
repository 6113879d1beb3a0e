"""on_error="skip"."""

import pytest
import torch
from support import assert_like_pillow, encode, expected_crop, label_of, texture, write_images

from ofpipe import DataError, ImageLoader

OPTIONS = {
    "size": 24,
    "on_error": "skip",
    "dtype": torch.uint8,
    "with_index": True,
    "with_window": True,
}
BAD = {2: "not an image", 3: "truncated", 9: "truncated", 10: "empty", 14: "0 values"}


@pytest.fixture(params=[True, False], ids=["indexed", "unindexed"])
def damaged(request, tmp_path, images):
    files = images[:21]
    files[2], files[3], files[10] = b"<html>", images[3][:-300], b""
    files[9] = encode(texture(60, 60), "PNG")[:-900]  # only decoding shows it
    return write_images(
        tmp_path, files, request.param, extra=lambda i: {"class/label": None} if i == 14 else {}
    )


def checked_numbers(loader, images, backend):
    numbers = []
    for batch in loader:
        for pixels, label, number, window, flip in zip(*batch, strict=True):
            assert label == label_of(number)
            if window.dtype == torch.int64:
                assert_like_pillow(
                    pixels, expected_crop(images[number], window, flip, (24, 24)), backend
                )
        numbers.append(batch[2].tolist())
    return numbers


def test_training_keeps_batches_full_and_logs_each_once(damaged, images, any_backend, caplog):
    loader = ImageLoader(damaged, 4, backend=any_backend, **OPTIONS)
    for _ in range(2):
        batches = checked_numbers(loader, images, any_backend)
        assert list(map(len, batches)) == [4, 4, 4, 4, 4, 1]
        assert {number for batch in batches for number in batch} == set(range(21)) - BAD.keys()
    causes = {error.filename: error.cause for error in loader.skipped}
    assert len(causes) == len(caplog.records) == len(BAD)
    for number, cause in BAD.items():
        assert cause in causes[f"photo{number}.jpg"]
        assert f"photo{number}.jpg" in caplog.text


def test_evaluation_has_no_replacements(damaged, data, images, any_backend):
    good = sorted(set(range(21)) - BAD.keys())
    options = OPTIONS | {"train": False, "backend": any_backend, "channels_last": True}
    batches = list(ImageLoader(damaged, 2, **options))
    assert all(len(batch[0]) for batch in batches)
    (expected,) = ImageLoader(data, 21, subset=good, **options)
    for items, wanted in zip(zip(*batches, strict=True), expected, strict=True):
        assert torch.equal(torch.cat(items), wanted)


def test_past_the_limit_it_raises(damaged):
    assert len(list(ImageLoader(damaged, 21, max_skipped=5, **OPTIONS))) == 1
    with pytest.raises(DataError, match="photo14.jpg.*max_skipped=4"):
        list(ImageLoader(damaged, 21, train=False, max_skipped=4, **OPTIONS))


def test_nothing_but_bad_samples_is_an_error(tmp_path):
    write_images(tmp_path, [b"junk"] * 3)
    for train in True, False:
        with pytest.raises(DataError, match="no good sample.*not an image"):
            list(ImageLoader(tmp_path, 2, train=train, **OPTIONS))
