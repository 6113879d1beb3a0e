"""Damage, limits, and the inputs that fuzzing has found."""

import struct
import sys

import pytest
from support import jpeg, run_python, tool, write_images

import ofpipe


def test_damage_ends_in_the_right_pixels_or_an_error():
    outcomes = tool("damage").run_trials(300)
    assert len(outcomes) == 4
    assert min(outcomes.values()) > 10


@pytest.mark.parametrize("target", ["index_file", "records", "tfrecords", "markers"])
def test_the_python_fuzz_targets_pass_on_seeds_findings_and_changed_bytes(target):
    parsers = tool("fuzz/parsers")
    seeds = parsers.seeds(target)
    assert seeds
    for seed in seeds:
        parsers.TARGETS[target](seed)
        for at in range(0, min(len(seed), 200), 1 if len(seeds) < 9 else 17):
            parsers.TARGETS[target](seed[:at] + bytes([seed[at] ^ 0x81]) + seed[at + 1 :])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_absurd_sizes_are_refused_under_a_2_gb_cap(tmp_path):
    def claiming(side, **options):
        data = bytearray(jpeg(16, 16, **options))
        frame = data.index(b"\xff\xc2" if options else b"\xff\xc0")
        data[frame + 5 : frame + 9] = struct.pack(">HH", side, side)
        return bytes(data)

    huge = {
        "65535": claiming(65535),
        "65500": claiming(65500),
        "prog": claiming(65500, progressive=True),
    }
    folders = [write_images(tmp_path / name, [data], index=False) for name, data in huge.items()]
    with open(tmp_path / "part-0", "wb") as part:
        part.write(struct.pack("<q", 2**60))
    with open(tmp_path / "part-1", "wb") as part:  # sparse, and as long as it claims
        part.write(struct.pack("<q", 2**32))
        part.truncate(8 + 2**32)
    code = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
        import ofpipe
        for data in sys.argv[1:]:
            for backend in "native", "pillow":
                try:
                    list(ofpipe.ImageLoader(data, 1, backend=backend, num_threads=2))
                except ofpipe.DataError as error:
                    print(error.cause)
    """
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    result = run_python(code, *folders, tmp_path / "part-0", tmp_path / "part-1", env=environment)
    causes = result.stdout.splitlines()
    assert len(causes) == 10, result.stderr
    assert all("pixels" in cause and "limit" in cause for cause in causes[:6])
    assert all(f"{2**60:,}" in cause for cause in causes[6:8])
    assert all("max_record_bytes" in cause for cause in causes[8:])


def test_the_record_limit_holds_with_an_index_and_when_writing(data, tmp_path, monkeypatch):
    monkeypatch.setattr(ofpipe.limits, "max_record_bytes", 500)
    with pytest.raises(ofpipe.DataError, match="record 3: .*limit of 500"):
        ofpipe.OFRecordDataset(data)[3]
    with ofpipe.OFRecordWriter(tmp_path) as writer, pytest.raises(ValueError, match="limit of 500"):
        writer.write({"blob": bytes(501)})


def test_repeated_scans_count_in_a_sequential_jpeg_too():
    data = jpeg(16, 16)
    scan = data[data.index(b"\xff\xda") : -2]
    with pytest.raises(ofpipe.DataError, match="max_jpeg_scans"):
        ofpipe.decode_image(data[:-2] + scan * 300 + data[-2:], backend="pillow")


def test_limits_come_from_the_environment():
    code = "import ofpipe; print(ofpipe.limits.max_image_pixels)"
    assert run_python(code, env={"OFPIPE_MAX_IMAGE_PIXELS": "77"}).stdout == "77\n"
    assert "whole number" in run_python(code, env={"OFPIPE_MAX_IMAGE_PIXELS": "1e9"}).stderr
