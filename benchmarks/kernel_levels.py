"""Times the training recipe at each level of kernels that this processor can run."""

import os
from collections.abc import Iterator
from functools import partial

import harness

import ofpipe
from ofpipe import _core


def main() -> None:
    args = harness.arguments(__doc__).parse_args()
    levels = _core.native.kernel_levels()[::-1]
    usual = "avx2" if "avx2" in levels else levels[0]
    with harness.prepared(args.photos) as photos:

        def batches(level: str) -> Iterator[int]:
            os.environ["OFPIPE_KERNELS"] = level
            loader = ofpipe.ImageLoader(photos.indexed, args.batch_size, num_threads=args.threads)
            assert f"{level} kernels" in loader.backend_reason
            return harness.endless(loader)

        contenders = {level: partial(batches, level) for level in levels}
        rates = harness.alternate(contenders, args.rounds, args.seconds)
    harness.print_table(rates, {level: usual for level in levels if level != usual})


if __name__ == "__main__":
    main()
