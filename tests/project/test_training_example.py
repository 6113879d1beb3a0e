import os
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from support import LOOPBACK_ONLY, ROOT, torchrun_command


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the ranks through /proc")
def test_a_run_killed_mid_epoch_resumes_to_the_same_weights(data, tmp_path):
    def start(name):
        script = [ROOT / "examples/train_ddp.py", data, tmp_path / name, "--classes=1200"]
        command = torchrun_command(2, *script, "--batch-size=1", "--epochs=2")
        environment = os.environ | LOOPBACK_ONLY | {"CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    with start("whole.pt") as whole, start("resumed.pt") as killed:
        lines = [killed.stdout.readline()]
        children = Path(f"/proc/{killed.pid}/task/{killed.pid}/children").read_text().split()
        for process in *map(int, children), killed.pid:
            os.kill(process, signal.SIGKILL)
        assert len(whole.stdout.readlines()) == 44
    state = torch.load(tmp_path / "resumed.pt")["loader"]
    assert lines[0].startswith("epoch 0")
    steps_done = 22 * state["epoch"] + state["position"] // 2
    assert 0 < steps_done < 44
    with start("resumed.pt") as resumed:
        assert len(resumed.stdout.readlines()) == 44 - steps_done
    weights = [torch.load(tmp_path / name)["model"] for name in ("whole.pt", "resumed.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
