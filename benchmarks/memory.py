"""Resident memory above `import torch` over 20 epochs at batch 256, on Linux."""

import time

import harness
import torch  # noqa: F401

import ofpipe


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--backend", default="native")
    parser.set_defaults(batch_size=256)
    args = parser.parse_args()
    base = harness.megabytes("VmRSS")
    with harness.prepared(args.photos) as photos:
        loader = ofpipe.ImageLoader(
            photos.indexed, args.batch_size, backend=args.backend, num_threads=args.threads
        )
        for epoch in range(1, 21):
            for step, _ in enumerate(loader):
                if step % 8 == 4:
                    time.sleep(0.3)  # a slow training step, so that the prefetch queue fills
            now, peak = harness.megabytes("VmRSS") - base, harness.megabytes("VmHWM") - base
            print(f"epoch {epoch}: {now:.0f} MB, peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
