"""Times progressive JPEG beside DALI's CPU operators, and after `convert --baseline`."""

import tempfile
import warnings
from pathlib import Path

import harness
import peers
from PIL import Image, JpegImagePlugin

import ofpipe


def save_progressive(photos: Path, folder: Path) -> None:
    """Saves the photos as progressive files, each with its own quantizers and subsampling."""
    for path in photos.glob("*/*"):
        target = folder / path.relative_to(photos)
        target.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            quality = "keep" if isinstance(image, JpegImagePlugin.JpegImageFile) else 90
            image.save(target, "JPEG", quality=quality, progressive=True)


def main() -> None:
    args = harness.arguments(__doc__).parse_args()

    def loader(data: list[Path]) -> harness.Contender:
        options = {"batch_size": args.batch_size, "num_threads": args.threads, "index_dir": False}
        return lambda: harness.endless(ofpipe.ImageLoader(data, **options))

    with tempfile.TemporaryDirectory() as scratch:
        files, rewritten = Path(scratch, "files"), Path(scratch, "rewritten")
        save_progressive(args.photos, files)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its doubts about the classes
            ofpipe.convert(files, rewritten, baseline=True)
        with harness.prepared(args.photos) as baseline, harness.prepared(files) as progressive:
            contenders = {
                "progressive": loader(progressive.indexed),
                "progressive, no index": loader(progressive.unindexed),
                "DALI CPU, progressive": lambda: peers.dali(
                    progressive, args.batch_size, args.threads
                ),
                "after convert --baseline": loader([rewritten] * len(baseline.indexed)),
                "baseline files": loader(baseline.indexed),
            }
            rates = harness.alternate(contenders, args.rounds, args.seconds, burst=6)
    baselines = dict.fromkeys(["progressive", "progressive, no index"], "DALI CPU, progressive")
    harness.print_table(rates, baselines | {"after convert --baseline": "baseline files"})


if __name__ == "__main__":
    main()
