import shutil
import struct

import pytest
import torch
from support import ONEFLOW, assert_same_batches, jpeg, write_images

import ofpipe
from ofpipe import DataError
from ofpipe._base.checksums import sealed
from ofpipe._records import features, framing, index

INDEX = "ofpipe-index/part-00000.idx"


def batches(data, **options):
    return list(ofpipe.ImageLoader(data, 8, 32, seed=1, dtype=torch.uint8, **options))


@pytest.fixture
def copy(data, tmp_path):
    return shutil.copytree(data, tmp_path / "copy")


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)


def test_the_index_changes_no_result(data, unindexed_data, backend):
    assert_same_batches(batches(data, backend=backend), batches(unindexed_data, backend=backend))
    for indexed, plain in zip(*map(ofpipe.OFRecordDataset, (data, unindexed_data)), strict=True):
        assert indexed == plain


def test_oneflows_parts_can_be_indexed_and_stay_untouched(tmp_path):
    folder = shutil.copytree(ONEFLOW / "imagenet", tmp_path / "data")
    report = ofpipe.build_index(folder)
    assert (report.records, report.images, report.parts_indexed) == (12, 12, 3)
    assert (folder / "part-00001").read_bytes() == (ONEFLOW / "imagenet/part-00001").read_bytes()
    assert_same_batches(batches(folder), batches(ONEFLOW / "imagenet"))
    assert ofpipe.build_index(folder).parts_kept == 3


def test_the_last_duplicate_key_wins_with_an_index_too(tmp_path):
    first, last = jpeg(40, 30, 1), jpeg(40, 30, 2)
    pieces = [{"encoded": last}, {"class/label": 1}, {"encoded": first}, {"encoded": last}]
    (tmp_path / "part-0").write_bytes(framing.frame(b"".join(map(features.serialize, pieces))))
    plain = batches(tmp_path)
    ofpipe.build_index(tmp_path)
    assert ofpipe.OFRecordDataset(tmp_path)[0]["encoded"] == [last]
    assert_same_batches(batches(tmp_path), plain)


def test_another_image_key_than_the_indexed_one(tmp_path, images):
    write_images(tmp_path / "a", images[:5], extra=lambda i: {"mask": images[i + 5]})
    write_images(tmp_path / "b", images[5:10])
    assert_same_batches(batches(tmp_path / "a", image_key="mask"), batches(tmp_path / "b"))


def test_a_changed_byte_in_a_part_is_found(copy, backend):
    flip_byte(copy / "part-00001", 900)
    with pytest.raises(DataError, match="part-00001, record 0, photo16.jpg: .*checksum"):
        batches(copy, backend=backend)


def test_a_part_cut_between_records_is_found(copy):
    part = copy / "part-00000"
    part.write_bytes(part.read_bytes()[: 8 + struct.unpack_from("<q", part.read_bytes())[0]])
    with pytest.raises(DataError, match="part-00000: .*stale"):
        batches(copy)
    with pytest.raises(DataError, match="part-00000: .*`force=True`"):
        ofpipe.build_index(copy)
    ofpipe.build_index(copy, force=True)
    assert len(ofpipe.OFRecordDataset(copy)) == 30


def test_a_lost_part_is_found(copy):
    (copy / "part-00002").unlink()
    with pytest.raises(DataError, match="part-00002: the part is missing"):
        batches(copy)
    with pytest.raises(DataError, match="part-00002: the part is gone.*`force=True`"):
        ofpipe.build_index(copy)
    ofpipe.build_index(copy, force=True)
    assert len(ofpipe.OFRecordDataset(copy)) == 32


@pytest.mark.parametrize("image_key", ["encoded", "mask"])
def test_indexing_again_does_not_vouch_for_a_damaged_record(copy, image_key):
    flip_byte(copy / INDEX, 200)  # in the first entry, which must not hide what follows
    flip_byte(copy / "part-00000", -900)
    before = (copy / INDEX).read_bytes()
    with pytest.raises(DataError, match="part-00000, record 15.*checksum.*`force=True`"):
        ofpipe.build_index(copy, image_key=image_key)
    assert (copy / INDEX).read_bytes() == before


def test_a_damaged_entry_is_mended_without_force(copy, data):
    flip_byte(copy / INDEX, 200)
    assert "damaged index" in ofpipe.build_index(copy).replaced[0]
    assert (copy / INDEX).read_bytes() == (data / INDEX).read_bytes()


def test_a_cut_index_still_tells_that_its_part_is_cut(copy):
    part = copy / "part-00000"
    part.write_bytes(part.read_bytes()[: 8 + struct.unpack_from("<q", part.read_bytes())[0]])
    (copy / INDEX).write_bytes((copy / INDEX).read_bytes()[:-1])
    with pytest.raises(DataError, match="part-00000: .*stale"):
        batches(copy)


def test_a_foreign_index_of_the_same_sizes_is_found(tmp_path):
    for name, seed in ("ours", 1), ("theirs", 2):
        write_images(tmp_path / name, [jpeg(64, 64, seed).ljust(9000, b"\0")])
    shutil.copy(tmp_path / "theirs" / INDEX, tmp_path / "ours" / INDEX)
    with pytest.raises(DataError, match="checksum"):
        batches(tmp_path / "ours")


@pytest.mark.filterwarnings("ignore:the index of")
def test_no_damaged_byte_of_an_index_gives_a_wrong_batch(tmp_path):
    write_images(tmp_path, [jpeg(48, 40, seed) for seed in range(2)])
    expected, outcomes = batches(tmp_path), set()
    for offset in range((tmp_path / INDEX).stat().st_size):
        flip_byte(tmp_path / INDEX, offset)
        try:
            assert_same_batches(batches(tmp_path), expected)
            outcomes.add("right")
        except DataError as error:
            assert "index" in str(error)
            outcomes.add("refused")
        flip_byte(tmp_path / INDEX, offset)
    assert outcomes == {"right", "refused"}


@pytest.mark.parametrize("lie", [{4: 2**31, 5: 0}, {5: 0}, {6: 9}, {2: 10**6}])
def test_an_entry_that_lies_under_a_right_checksum_does_no_harm(tmp_path, any_backend, lie):
    write_images(tmp_path, [jpeg(48, 40)])
    options = {"backend": any_backend, "apply_exif_orientation": True}
    expected, content = batches(tmp_path, **options), (tmp_path / INDEX).read_bytes()
    start = 36 + len("encoded") + 8
    fields = [lie.get(i, value) for i, value in enumerate(index.ENTRY.unpack_from(content, start))]
    body = index.ENTRY.pack(*fields) + content[start + index.ENTRY.size : -4]
    (tmp_path / INDEX).write_bytes(content[:start] + sealed(body))
    try:
        actual = batches(tmp_path, **options)
    except DataError as error:
        assert error.record == 0
    else:
        assert_same_batches(actual, expected)


def test_a_cut_index_is_passed_over_with_a_warning(copy, data):
    (copy / INDEX).write_bytes((copy / INDEX).read_bytes()[:-1])
    with pytest.warns(UserWarning, match="index of .*part-00000 is damaged"):
        assert_same_batches(batches(copy), batches(data))


def test_a_newer_index_is_refused_by_its_version(copy):
    flip_byte(copy / INDEX, 8)
    for action in batches, ofpipe.build_index:
        with pytest.raises(DataError, match="format version 17"):
            action(copy)
    ofpipe.build_index(copy, force=True)
    assert len(batches(copy)) == 6


def test_indexing_reports_bad_images_and_loading_still_refuses_them(tmp_path):
    write_images(tmp_path, [jpeg(64, 64), jpeg(64, 640)[:-40]], index=False)
    (error,) = ofpipe.build_index(tmp_path).bad_images
    assert (error.record, error.filename) == (1, "photo1.jpg")
    with pytest.raises(DataError, match="photo1.jpg: truncated"):
        batches(tmp_path)


@pytest.mark.parametrize("force", [False, True])
def test_an_index_for_another_key_is_not_replaced_in_silence(copy, force):
    with pytest.warns(UserWarning, match="'encoded' lose theirs to those under 'mask'"):
        report = ofpipe.build_index(copy, image_key="mask", force=force)
    assert len(report.replaced) == 3
    assert "part-00000: it was for the images under 'encoded'" in report.replaced[0]
