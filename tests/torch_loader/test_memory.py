"""Batches travel in shared memory that is reused, but never while anything refers to it."""

import gc
import os
import re
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pytest
import torch
from support import encode, jpeg, pillow_image, texture
from support.loaders import Made, assert_as_torch, assert_same, evaluation
from torch.utils import data as torchs
from torchvision.datasets import ImageFolder
from torchvision.transforms import functional as f

import ofpipe
from ofpipe._deferred import notes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="blocks are Linux's memfd files")


@pytest.fixture
def large(folder):
    """Returns a dataset of which a batch of two takes 1.2 MB."""
    dataset = ImageFolder(folder, evaluation(224))
    dataset.samples *= 2
    return dataset


def blocks():
    """Returns the ranges of addresses of the blocks that this process has mapped."""
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if ":ofpipe" in line]
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]


def test_memory_is_reused_and_none_lies_in_dev_shm(large):
    addresses = set()
    for images, labels in ofpipe.DataLoader(large, 2, num_workers=1):
        assert any(images.data_ptr() in block for block in blocks())
        assert not labels.is_shared()
        addresses.add(images.data_ptr())
    assert len(addresses) <= 5


@pytest.mark.parametrize(
    "hold",
    [
        lambda images: images,
        lambda images: images[1, 2],
        lambda images: images.numpy()[1],
        lambda images: torch.from_dlpack(images),
        lambda images: images.untyped_storage(),
        lambda images: (torch.ones((), requires_grad=True) * images).grad_fn,
    ],
    ids=["tensor", "view", "array", "dlpack", "storage", "autograd"],
)
def test_a_batch_is_not_overwritten_while_anything_refers_to_it(large, workers, hold):
    def values(held):
        if isinstance(held, torch.UntypedStorage):
            return torch.empty(0).set_(held)
        return torch.as_tensor(getattr(held, "_saved_other", held))

    def every_third(loader):
        held = [hold(batch[0]) for _ in "ab" for n, batch in enumerate(loader) if n % 3 == 0]
        return list(map(values, held))

    ours = ofpipe.DataLoader(large, 2, num_workers=workers, persistent_workers=workers > 0)
    assert_same(every_third(ours), every_third(torchs.DataLoader(large, 2)))


def test_a_batch_that_a_worker_keeps_is_not_overwritten(large):
    def with_the_first(samples):
        images, _ = torchs.default_collate(samples)
        total = first[0].sum() if first else 0  # not at once, which would make it elsewhere
        first[:] = first or [images]
        return images, total

    first = []
    ours, theirs = (
        [total for _, total in kind(large, 2, num_workers=1, collate_fn=with_the_first)]
        for kind in (ofpipe.DataLoader, torchs.DataLoader)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize("taken", [1, 23], ids=["within an epoch", "after it"])
def test_a_forked_child_keeps_its_view_of_a_batch(large, taken):
    batches = iter(ofpipe.DataLoader(large, 2, num_workers=1, persistent_workers=True))
    held = [next(batches)[0] for _ in range(taken)]
    expected, (reading, writing) = held[-1].numpy().copy(), os.pipe()
    if not (child := os.fork()):
        os.read(reading, 1)
        os._exit(int((held[-1].numpy() != expected).any()))
    held.clear()
    assert sum(1 for _ in batches) == 23 - taken
    os.write(writing, b".")
    assert os.waitpid(child, 0)[1] == 0


def test_a_batch_can_be_sent_on_to_another_process(large):
    kept = [images for images, _ in ofpipe.DataLoader(large, 23, num_workers=1)]
    kept[0].share_memory_()
    assert_same(list(torchs.DataLoader(kept, None, num_workers=1)), kept)


def test_tensors_that_share_memory_in_the_worker_still_do():
    def twice(data):
        tensor = f.to_tensor(pillow_image(data))
        return tensor, tensor, tensor[1]

    dataset = Made([jpeg(200, 100)], twice)
    ((first, second, green),) = assert_as_torch(dataset, None, num_workers=1)
    first.zero_()
    assert not second.any()
    assert not green.any()


def test_many_kept_batches_need_no_open_files(large):
    loader = ofpipe.DataLoader(large, 1, num_workers=1)
    before = len(os.listdir("/proc/self/fd"))
    kept = list(loader)
    assert len(os.listdir("/proc/self/fd")) < before + len(kept) // 4


@pytest.mark.parametrize("is_stream", [False, True])
def test_an_idle_loader_holds_two_batches_and_a_dropped_one_none(large, is_stream):
    class Stream(torchs.IterableDataset):
        def __iter__(self):
            return (large[number] for number in range(24))

    gc.collect()
    others = len(blocks())
    loader = ofpipe.DataLoader(
        Stream() if is_stream else large, 2, num_workers=2, persistent_workers=True
    )
    kept = list(loader)
    assert len(blocks()) >= others + 23
    del kept
    assert len(blocks()) <= others + 2
    del loader
    gc.collect()
    assert len(blocks()) == others


def test_an_idle_worker_holds_no_pages_of_the_batches_that_are_dropped(large):
    def shared_megabytes():
        status = Path(f"/proc/{worker}/status").read_text()
        return int(re.search(r"RssShmem:\s*(\d+)", status)[1]) / 1024

    large.target_transform = lambda _: os.getpid()
    loader = ofpipe.DataLoader(large, 2, num_workers=1, persistent_workers=True)
    kept = list(loader)
    worker = int(kept[0][1][0])
    before = shared_megabytes()
    del kept
    assert shared_megabytes() < before - 20


@pytest.mark.parametrize("taken", [1, 23], ids=["within an epoch", "after it"])
def test_dropping_a_batch_runs_no_code_that_could_swallow_an_interrupt(large, taken):
    batches = iter(ofpipe.DataLoader(large, 2, num_workers=1, persistent_workers=True))
    held, events = [next(batches) for _ in range(taken)], []
    gc.collect()
    sys.setprofile(lambda frame, event, _: events.append(event))
    held.clear()
    sys.setprofile(None)
    assert "call" not in events


def test_a_killed_run_leaves_nothing_behind(folder, tmp_path):
    code = """
        import sys, torchvision, ofpipe
        from torchvision import transforms as t
        steps = t.Compose([t.Resize((224, 224)), t.ToTensor()])
        dataset = torchvision.datasets.ImageFolder(sys.argv[1], steps)
        batches = iter(ofpipe.DataLoader(dataset, 4, num_workers=2))
        batch = next(batches)
        print("ready", flush=True)
        input()
    """
    (scratch := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as child:
        assert child.stdout.readline() == b"ready\n"
        lines = Path(f"/proc/{child.pid}/maps").read_text().splitlines()
        os.killpg(child.pid, signal.SIGKILL)
    shared = [line for line in lines if line.split()[1] == "rw-s"]
    assert any(":ofpipe" in line for line in shared)
    assert all(line.endswith("(deleted)") for line in shared)
    left = {path.name for path in scratch.rglob("*") if not path.is_dir()}
    assert left <= {"_remote_module_non_scriptable.py"}  # an older torch writes it on import


def test_an_array_of_a_batch_outlasts_sharing_it(large):
    batches = iter(ofpipe.DataLoader(large, 2, num_workers=1))
    images, _ = next(batches)
    array, expected = images.numpy(), images.clone()
    images.share_memory_()
    for _ in batches:
        pass
    assert expected.equal(torch.from_numpy(array))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_batch_does_not_hold_all_its_large_files(kind, monkeypatch):
    def load(file):
        return evaluation()(pillow_image(file))

    def measured(samples):
        held.append(tracemalloc.get_traced_memory()[0])
        return torchs.default_collate(samples)

    monkeypatch.setattr(notes, "_MOST_HELD", 1 << 20)
    file, held = encode(texture(900, 600), kind, quality=100), []
    dataset = Made(range(40), lambda _: load(bytes(bytearray(file))))
    assert_as_torch(dataset, 40)
    tracemalloc.start()
    try:
        list(ofpipe.DataLoader(dataset, 40, collate_fn=measured))
    finally:
        tracemalloc.stop()
    assert held[0] < 2 << 20 < 10 * len(file)


def test_a_datasets_own_stop_iteration_frees_no_block_that_a_worker_may_be_writing(large):
    def image(number):
        if number == 12:
            raise StopIteration  # as a `next` in `__getitem__` may
        return large[number][0]

    options = {"num_workers": 1, "persistent_workers": True}
    batches = iter(ofpipe.DataLoader(Made(range(20), image), **options))
    held = [next(batches) for _ in range(12)]
    used = [batch.data_ptr() for batch in held]
    held.clear()
    assert next(batches, None) is None
    assert all(any(address in block for block in blocks()) for address in used)
    assert_same(list(batches), list(torchs.DataLoader(Made(range(13, 20), image))))
