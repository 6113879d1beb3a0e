"""Ctrl-C at random moments, as a real signal in a process of its own."""

import subprocess
import sys

from support import ROOT


def test_a_thousand_interrupts_stay_interrupts_and_lose_no_batch(data):
    script = ROOT / "tests/image_loader/interrupts_script.py"
    command = [sys.executable, script, data, "170"]  # for each of six ways
    result = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert (result.returncode, result.stderr) == (0, "")
