"""Accelerate, transformers' Trainer and Lightning, in real processes on gloo."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import torch
from support import LOOPBACK_ONLY, torchrun_command

SAMPLES = list(range(23))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
ACCELERATE = [f"accelerate{how}" for how in ("", ", in order", ", seedable", ", split")]
LIGHTNING = ["lightning", "lightning, in a hook"]


def flat(batches):
    return [sample for batch in batches for sample in batch]


def numbers_in(batches):
    return [number for number, _ in flat(batches)]


def check_epochs(by_rank):
    """Every sample comes once, but for the padding of the last step, with a new crop each time."""
    first, second = (flat(flat(result[0][epoch] for result in by_rank)) for epoch in (0, 1))
    for epoch in first, second:
        counts = Counter(number for number, _ in epoch)
        assert sorted(counts) == SAMPLES
        assert counts.total() == (23 if len(by_rank) == 1 else 24)
    assert len(set(first) & set(second)) <= 2  # a small image has few windows


@pytest.mark.timeout(600)
@pytest.mark.parametrize("ranks", [1, 2])
def test_trainers(folder, tmp_path, ranks):
    """In one test, since it takes a process ten seconds to import them."""
    command = torchrun_command(
        ranks, Path(__file__).with_name("trainers_script.py"), folder, tmp_path
    )
    environment = os.environ | LOOPBACK_ONLY | OFFLINE
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=550)
    assert done.returncode == 0, done.stderr[-6000:]
    saved = [torch.load(tmp_path / f"{rank}.pt") for rank in range(ranks)]
    results = {name: [each[name] for each in saved] for name in saved[0]}

    for name in ACCELERATE:
        check_epochs(results[name])
        for epochs, resumed, gathered in results[name]:
            assert numbers_in(resumed) == numbers_in(epochs[1][2:]), name
            assert gathered == SAMPLES, name

    check_epochs(results["transformers"])
    for epochs, resumed, labels in results["transformers"]:
        assert numbers_in(resumed) == numbers_in(epochs[1][1:])
        assert labels == SAMPLES

    for name in LIGHTNING:
        check_epochs(results[name])
        assert sorted(flat(result[2] for result in results[name])) == SAMPLES
        for rank, (epochs, resumed, _, after_an_epoch) in enumerate(results[name]):
            assert numbers_in(resumed) == numbers_in(epochs[1][1:]), name
            assert resumed == epochs[1][1:] or rank, name  # it saves only the first rank's state
            assert len(after_an_epoch) == len(epochs[1]), name

    assert results["lightning, limited"] == [2] * ranks

    training, evaluation = zip(*results["early"], strict=True)
    assert len(set(flat(training))) == len(flat(training)) == 23 // ranks * ranks
    assert sorted(flat(evaluation)) == SAMPLES
