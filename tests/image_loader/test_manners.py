"""Breaks, exits, interrupts and forks."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from itertools import islice

import pytest
import torch
from support import assert_same_batches, jpeg, run_python, write_images

from ofpipe import ImageLoader
from ofpipe._base import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")


def resources():
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def at_most(limits):
    return lambda: all(now <= most for now, most in zip(resources(), limits, strict=True))


def test_abandoned_iterations_leave_nothing_behind(data, any_backend):
    loader = ImageLoader(data, 2, 8, backend=any_backend, num_threads=2)
    list(loader), next(iter(loader)), list(loader)
    before = resources()
    gc.disable()  # a cycle would keep batches for as long as the collector pleases
    try:
        batches = [weakref.ref(next(iter(loader))[0]) for _ in range(300)]
        assert eventually(lambda: not any(batch() is not None for batch in batches))
    finally:
        gc.enable()
    assert eventually(at_most(before))
    assert loader.epoch == 291


def test_a_dropped_loader_ends_its_threads_and_closes_its_files(data, any_backend):
    list(ImageLoader(data, 8, 8, backend=any_backend))  # libraries start threads of their own once
    gc.collect()
    before = resources()
    for _ in range(5):
        for _ in ImageLoader(data, 8, 8, backend=any_backend, num_threads=8):
            break
    assert eventually(at_most(before))


@pytest.mark.parametrize("interrupt", [False, True])
def test_exit_does_not_wait_for_prefetched_work(data, any_backend, interrupt):
    # With the transform, the batch in flight would take minutes.
    code = """
        import itertools, sys, time, ofpipe
        calls = itertools.count()
        def slow(image):
            time.sleep(0 if next(calls) < 900 else 0.2)
            return image
        options = dict(backend=sys.argv[2], transform=slow, prefetch=1, num_threads=1)
        loader = ofpipe.ImageLoader([sys.argv[1]] * 60, 900, 8, **options)
        batches = iter(loader)
        next(batches)
        print("ready", flush=True)
        if sys.argv[3] == "True":
            next(batches)
    """
    command = [sys.executable, "-c", textwrap.dedent(code), data, any_backend, str(interrupt)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            if interrupt:
                child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=40)[1]
        finally:
            child.kill()
    assert child.returncode == (-signal.SIGINT if interrupt else 0), errors
    assert errors.endswith("KeyboardInterrupt\n") if interrupt else errors == ""


@pytest.mark.parametrize(
    "work",
    [
        "list(loader)",
        "list(ofpipe.ImageLoader(sys.argv[1], 8, 8, transform=lambda image: image.flip(1)))",
        "ofpipe.decode_image(loader.dataset[0]['encoded'][0])",
    ],
    ids=["loader", "transform", "decode_image"],
)
def test_an_exit_is_clean_while_a_daemon_thread_of_the_program_works(tmp_path, work):
    code = f"""
        import atexit, os, sys, threading, time
        # As a prefetching wrapper might, and after ofpipe's own handler.
        atexit.register(lambda: os.getpid() % 2 and thread and thread.join())
        import ofpipe
        ofpipe.ImageLoader, ofpipe.decode_image
        def feed():
            while True:
                {work}
                fed.set()
        thread = None
        for _ in range(6):
            if not (child := os.fork()):
                loader, fed = ofpipe.ImageLoader(sys.argv[1], 8, 8), threading.Event()
                (thread := threading.Thread(target=feed, daemon=True)).start()
                fed.wait()
                break
            print(os.waitpid(child, 0)[1], flush=True)
    """
    result = run_python(code, write_images(tmp_path, [jpeg(1500, 1500, noise=0)] * 4))
    assert (result.stdout, result.stderr) == ("0\n" * 6, "")


@pytest.mark.parametrize("batch_size", [8, 64])
@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize("epochs", [1, 3])
def test_an_idle_loader_keeps_two_batches_at_most(data, monkeypatch, batch_size, steps, epochs):
    blocks, new_block = weakref.WeakSet(), memory._new_block
    monkeypatch.setattr(memory, "_new_block", lambda size: blocks.add(b := new_block(size)) or b)
    monkeypatch.setattr(memory, "GRACE_SECONDS", 0.2)
    loader = ImageLoader([data] * 8, batch_size, 64)
    held = [batch for _ in range(epochs) for batch in islice(loader, steps)]
    assert len(blocks) > 2
    del held
    assert eventually(lambda: len(blocks) <= 2)


def test_after_a_fork_a_new_iteration_works_and_an_old_one_raises(data, any_backend):
    code = """
        import os, sys, ofpipe
        def load(): return ofpipe.ImageLoader(sys.argv[1], 4, 8, seed=1, backend=sys.argv[2])
        def content(loader): return [images.numpy().tobytes() for images, _ in loader]
        reference, loader = load(), load()
        reference.set_epoch(1)
        expected, old = content(reference), iter(loader)
        next(old), next(old)
        if (child := os.fork()) == 0:
            try:
                next(old)
            except RuntimeError as error:
                print(error)
            del old, reference
            print(content(loader) == expected, flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], len(list(old)))
    """
    lines = run_python(code, data, any_backend).stdout.splitlines()
    assert "before a fork" in lines[0]
    assert lines[1:] == ["True", "0 10"]


def test_a_loader_can_be_pickled_for_a_spawned_process(data, any_backend):
    loader = ImageLoader(data, 8, 8, backend=any_backend)
    list(loader)
    assert_same_batches(list(pickle.loads(pickle.dumps(loader))), list(loader))


def test_two_iterations_at_once_are_two_epochs(data):
    loader = ImageLoader(data, 45, 8, seed=1)
    ((first, second),) = zip(loader, loader, strict=True)
    assert not torch.equal(first[1], second[1])
    assert loader.epoch == 2


def test_background_threads_use_one_of_torchs_threads_and_leave_the_programs_alone(data):
    code = """
        import sys, threading, ofpipe, torch
        counts = set()
        def noted(value):
            counts.add(torch.get_num_threads())
            return value
        torch.set_num_threads(3)
        list(ofpipe.ImageLoader(sys.argv[1], 8, 8, transform=noted, batch_transform=noted))
        print(counts, torch.get_num_threads())
        threading.Thread(target=lambda: print(torch.get_num_threads())).start()
    """
    assert run_python(code, data).stdout == "{1} 3\n3\n"


def test_threads_may_share_an_iterator(data):
    loader = ImageLoader([data] * 10, 2, 8, with_index=True)
    batches, numbers = iter(loader), []

    def consume():
        for *_, batch in batches:
            numbers.extend(batch.tolist())

    threads = [threading.Thread(target=consume, daemon=True) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert not any(thread.is_alive() for thread in threads)
    assert sorted(numbers) == list(range(450))
    assert (loader.epoch, loader.stats.images) == (1, 450)


def test_an_exit_that_stops_waiting_is_clean_with_a_thread_in_the_core():
    code = """
        import time, numpy, ofpipe._storage.local
        from ofpipe._base import threads
        from ofpipe._core import native
        def call_the_core():
            nothing = numpy.empty(0, numpy.int64)
            while True:
                native.file_sizes(b"", b"", nothing, nothing, nothing)
        threads.reasons_to_stop_waiting.append(lambda: True)  # as when another's read hangs
        busy = threads.Workers(1).start(call_the_core)
        time.sleep(0.1)
        assert not busy.is_done, busy.error
    """
    result = run_python(code)
    assert (result.returncode, result.stderr) == (0, "")
