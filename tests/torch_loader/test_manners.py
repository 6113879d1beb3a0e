"""A DataLoader and OneFlow's modules at a Ctrl-C and at the interpreter's exit."""

import sys
from itertools import count

import pytest
from PIL import Image
from support import jpeg, pillow_image, run_python
from support.loaders import Made
from torchvision.transforms import functional as f

import ofpipe
from ofpipe._base import patching
from ofpipe._deferred import patches, scope
from ofpipe._torch_loader import fetching


def test_a_ctrl_c_at_any_call_leaves_pillow_plain():
    """Python looks for signals where a function begins, and where a call of C has returned."""
    files = {module.__file__ for module in (patches, patching, scope, fetching)}

    def interrupt(frame, event, _):
        is_ours = event in ("call", "c_return") and frame.f_code.co_filename in files
        if is_ours and next(calls) == moment:
            raise KeyboardInterrupt

    loader = ofpipe.DataLoader(Made([jpeg(16, 16)], lambda data: f.to_tensor(pillow_image(data))))
    (expected,), plain = loader, (Image.Image.resize, f.to_tensor.__code__)
    for moment in count():
        batches, calls = iter(loader), count()
        try:
            sys.setprofile(interrupt)
            batch = next(batches)
            break
        except KeyboardInterrupt:
            assert (Image.Image.resize, f.to_tensor.__code__) == plain, moment
            assert scope.current.scope is None
        finally:
            sys.setprofile(None)
    assert moment > 100 and batch.equal(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks to import torch only once")
def test_the_exit_ends_a_daemon_thread_that_fetches_batches(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(jpeg(320, 240))
    code = """
        import atexit, os, sys, threading

        @atexit.register  # first, so that it runs after ofpipe's and multiprocessing's
        def check():
            if thread:
                thread.join(20)
                print(thread.is_alive(), flush=True)
            os._exit(0)

        thread = None
        import numpy, ofpipe, torch
        from PIL import Image

        class Photos(torch.utils.data.IterableDataset):
            def __iter__(self):
                while True:
                    yield numpy.array(Image.open(sys.argv[1]).resize((200, 200)))

        def chain():
            decode, resize = ofpipe.nn.image.decode(), ofpipe.nn.image.Resize((200, 200))
            while True:
                yield resize(decode([open(sys.argv[1], "rb").read()]))

        def feed():
            for _ in batches:
                fed.set()

        for batches in chain(), *(ofpipe.DataLoader(Photos(), 2, num_workers=n) for n in (0, 1)):
            if not os.fork():
                fed, thread = threading.Event(), threading.Thread(target=feed, daemon=True)
                thread.start()
                fed.wait()
                break
            os.wait()
    """
    result = run_python(code, tmp_path / "photo.jpg", env={"OFPIPE_INDEX_DIR": "off"})
    assert (result.stdout.split(), result.stderr) == (["False"] * 3, "")
