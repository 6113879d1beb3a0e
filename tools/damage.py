"""Damages parts and index files at random, before opening and in the middle of an epoch.

Every trial must end in a whole epoch or a DataError, and where the parts were indexed, every
sample that came must be right.

python tools/damage.py [TRIALS]
"""

import faulthandler
import logging
import random
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch

import ofpipe

ODD = Path(__file__).resolve().parent.parent / "tests/data/odd"
KINDS = ["baseline_444", "baseline_420", "gray", "restart_odd", "progressive", "png_alpha"]
HARMS = ["flip", "cut", "replace", "append", "delete"]


class Trials:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        files = [path.read_bytes() for kind in KINDS for path in sorted(ODD.glob(f"{kind}_[ab].*"))]
        # The other dataset has records of the very same sizes.
        for name, first_label in ("whole", 10), ("other", 50):
            with ofpipe.OFRecordWriter(scratch / name, part_records=4) as writer:
                for number, file in enumerate(files):
                    writer.write({"encoded": file, "class/label": first_label + number})
            ofpipe.build_index(scratch / name)
        self._expected = {
            backend: list(self._loader(scratch / "whole", backend, "raise"))
            for backend in ("native", "pillow")
        }

    def _loader(self, folder: Path, backend: str, on_error: str) -> ofpipe.ImageLoader:
        options = {"backend": backend, "on_error": on_error, "prefetch": 1, "num_threads": 1}
        options |= {"index_dir": self._scratch / "cache"}
        return ofpipe.ImageLoader(folder, 1, 24, train=False, with_index=True, **options)

    def _harm(self, path: Path, harm: str, rng: random.Random) -> None:
        content = bytearray(path.read_bytes())
        if harm == "delete":
            return path.unlink()
        if harm == "flip":
            for _ in range(rng.choice([1, 1, 2, 20])):
                reach = rng.choice([64, 700, len(content)])  # headers hold the most decisions
                content[rng.randrange(min(reach, len(content)))] ^= rng.randrange(1, 256)
        elif harm == "cut":
            first_record_end = 8 + int.from_bytes(content[:8], "little")
            del content[
                rng.choice([0, rng.randrange(len(content)), first_record_end % len(content)]) :
            ]
        elif harm == "append":
            content += rng.choice([rng.randbytes(rng.randrange(1, 99)), bytes(8), bytes(content)])
        else:
            twin = self._scratch / "other" / path.relative_to(self._scratch / "trial")
            others = [file.read_bytes() for file in sorted(twin.parent.glob("part-*"))]
            content[:] = rng.choice([*others, rng.randbytes(len(content)), bytes(len(content))])
            if rng.random() < 0.5:
                path.unlink()  # as a rename would: open descriptors keep the old file
        path.write_bytes(content)

    def run(self, seed: int) -> str:
        """Loads one damaged copy, and returns how that ended. It raises if that was wrong."""
        rng, folder = random.Random(seed), self._scratch / "trial"
        indexed, early = rng.random() < 0.8, rng.random() < 0.5
        backend, on_error = rng.choice(list(self._expected)), rng.choice(["raise", "raise", "skip"])
        shutil.rmtree(folder, ignore_errors=True)
        ignored = None if indexed else shutil.ignore_patterns("ofpipe-index")
        shutil.copytree(self._scratch / "whole", folder, ignore=ignored)
        victim, harm = rng.choice(sorted(folder.rglob("part-*"))), rng.choice(HARMS)
        expected, count = self._expected[backend], 0
        try:
            if early:
                self._harm(victim, harm, rng)
            loader = self._loader(folder, backend, on_error)
            for count, (images, labels, numbers) in enumerate(loader, 1):
                if indexed:
                    right = expected[int(numbers)]
                    assert torch.equal(images, right[0]) and labels == right[1], f"trial {seed}"
                if count == 1 and not early:
                    self._harm(victim, harm, rng)
        except ofpipe.DataError:
            return "DataError"
        if not indexed:
            return "finished without an index"
        assert count + len(loader.skipped) == len(expected), f"trial {seed} lost samples"
        return "right, with bad samples listed" if loader.skipped else "right"


def run_trials(count: int) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trials = Trials(Path(scratch))
        return Counter(map(trials.run, range(count)))


if __name__ == "__main__":
    total = int(sys.argv[1]) if sys.argv[1:] else 10_000
    logging.getLogger("ofpipe").setLevel(logging.ERROR)
    faulthandler.dump_traceback_later(60 + total / 5, exit=True)  # a hang
    print(dict(run_trials(total)))
