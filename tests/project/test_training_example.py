import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from support import LOOPBACK_ONLY, ROOT, torchrun_command


@pytest.fixture
def full_pipe():
    """Gives a descriptor that blocks whoever writes to it."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    yield writing
    os.close(reading)
    os.close(writing)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the ranks through /proc")
def test_a_run_killed_mid_epoch_resumes_to_the_same_weights(data, tmp_path, full_pipe):
    def start(name, stdout=subprocess.PIPE):
        script = [ROOT / "examples/train_ddp.py", data, tmp_path / name, "--classes=1200"]
        command = torchrun_command(2, *script, "--batch-size=1", "--epochs=2")
        environment = os.environ | LOOPBACK_ONLY | {"CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen(command, stdout=stdout, text=True, env=environment)

    # The script prints after each checkpoint, so the full pipe holds it after its first step.
    with start("whole.pt") as whole, start("resumed.pt", full_pipe) as killed:
        while not (tmp_path / "resumed.pt").exists():
            assert killed.poll() is None
            time.sleep(0.05)
        children = Path(f"/proc/{killed.pid}/task/{killed.pid}/children").read_text().split()
        for process in *map(int, children), killed.pid:
            os.kill(process, signal.SIGKILL)
        assert len(whole.stdout.readlines()) == 44
    state = torch.load(tmp_path / "resumed.pt")["loader"]
    assert (state["epoch"], state["position"]) == (0, 2)
    with start("resumed.pt") as resumed:
        lines = resumed.stdout.readlines()
    assert len(lines) == 43 and lines[0].startswith("epoch 0")
    weights = [torch.load(tmp_path / name)["model"] for name in ("whole.pt", "resumed.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
