"""ImageLoader beside DALI's CPU operators and DataLoaders, on the ImageNet training recipe."""

from collections.abc import Iterator
from pathlib import Path

import harness
import peers

import ofpipe


def main() -> None:
    args = harness.arguments(__doc__).parse_args()

    def ours(data: list[Path], backend: str) -> Iterator[int]:
        loader = ofpipe.ImageLoader(
            data, args.batch_size, backend=backend, num_threads=args.threads
        )
        return harness.endless(loader)

    with harness.prepared(args.photos) as photos:
        setup = photos, args.batch_size, args.threads
        contenders = {
            "ofpipe, indexed": lambda: ours(photos.indexed, "native"),
            "DALI CPU": lambda: peers.dali(*setup),
            "ofpipe, no index": lambda: ours(photos.unindexed, "native"),
            "DataLoader, torchvision v2": lambda: peers.torchvision_data_loader(*setup),
            "ofpipe, Pillow back end": lambda: ours(photos.indexed, "pillow"),
            "DataLoader, Pillow": lambda: peers.pillow_data_loader(*setup),
        }
        baselines = dict.fromkeys(contenders.keys() - {"DALI CPU"}, "DALI CPU")
        baselines["ofpipe, Pillow back end"] = "DataLoader, Pillow"
        harness.print_table(harness.alternate(contenders, args.rounds, args.seconds), baselines)


if __name__ == "__main__":
    main()
