"""The loader on a slow disk, on a web server and with a cache, beside the page cache."""

import argparse
import http.server
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import against_commit
import harness

_REQUEST_SECONDS = 0.03
_LARGE_INDEX = 100 << 20  # more than a loader keeps


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def parse_request(self) -> bool:
        time.sleep(_REQUEST_SECONDS)
        return super().parse_request()

    def do_GET(self) -> None:
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return super().do_GET()
        start, count = int(span[1]), int(span[2]) + 1 - int(span[1])
        self.send_response(206)
        self.send_header("Content-Length", str(count))
        self.end_headers()
        with open(self.translate_path(self.path), "rb") as file:
            self.connection.sendfile(file, start, count)

    def log_message(self, *_: Any) -> None:
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_: Any) -> None:
        """A loader that is dropped hangs up."""


@contextmanager
def web_server(folder: Path) -> Iterator[tuple[str, int]]:
    """Its URL on loopback, and the id of its process."""
    with _Server(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", process.pid or 0
        finally:
            process.kill()


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def compare_storage(args: argparse.Namespace, photos: harness.Photos, scratch: Path) -> None:
    folder, times = photos.indexed[0], len(photos.indexed)
    (scratch / "slow").mkdir()
    (slow := scratch / "slow/parts").symlink_to(folder)
    (scratch / "slow/photos").symlink_to(args.photos.resolve())
    slow_files = [f"{scratch}/slow/photos/{os.path.relpath(f, args.photos)}" for f in photos.files]
    many = -(-_LARGE_INDEX // sum(f.stat().st_size for f in folder.glob("ofpipe-index/*")))
    with web_server(folder.parent) as (url, server):
        from loose_files import LooseFiles

        import ofpipe

        def batches(data: Any, **options: Any) -> Iterator[int]:
            loader = ofpipe.ImageLoader(data, args.batch_size, num_threads=args.threads, **options)
            return harness.endless(loader)

        def from_web() -> Iterator[int]:
            nonlocal served
            for count in batches(remote, shuffle="block"):
                served += count
                yield count

        urls, served = [f"{url}/{folder.name}"] * times, 0
        remote = ofpipe.OFRecordDataset(urls)
        cached = partial(ofpipe.OFRecordDataset, urls, cache_dir=scratch / "cache")
        for _ in cached():
            pass
        fast, loose = "the page cache", "loose files in the page cache"
        contenders = {
            fast: lambda: batches(photos.indexed),
            "5 ms an open and read": lambda: batches([slow] * times),
            "the same, with an index too large to keep": lambda: batches([slow] * many),
            "HTTP with 30 ms a request, block shuffle": from_web,
            "a warm cache_dir": lambda: batches(cached()),
            loose: lambda: batches(LooseFiles(photos.files), fields=()),
            "loose files, 5 ms an open and read": lambda: batches(
                LooseFiles(slow_files), fields=()
            ),
        }
        before = cpu_seconds(server)
        rates = harness.alternate(contenders, args.rounds, args.seconds)
        spent = cpu_seconds(server) - before
    baselines = dict.fromkeys(list(contenders)[1:-1], fast) | {list(contenders)[-1]: loose}
    harness.print_table(rates, baselines)
    print(f"\nThe web server took {spent / served * 1e6:.0f} microseconds of CPU time an image.")


def compare_commits(args: argparse.Namespace, photos: harness.Photos) -> None:
    request = {"what": "loader", "data": photos.indexed, "size": args.batch_size}
    request |= {"threads": args.threads, "seconds": args.seconds}
    earlier = against_commit.installed(args.commit)
    with against_commit.server("") as new, against_commit.server(earlier) as old:
        rows = {"the page cache": (partial(new, **request), partial(old, **request))}
        against_commit.print_rows(f"img/s | This tree | {args.commit}", rows, args.rounds, ",.0f")


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--commit", help="an earlier one, for the rate from the page cache")
    parser.set_defaults(seconds=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "slow_disk" not in os.environ.get("LD_PRELOAD", ""):
            library, source = f"{scratch}/slow_disk.so", Path(__file__).with_name("slow_disk.c")
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
            environment = os.environ | {"LD_PRELOAD": library}
            sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)
        with harness.prepared(args.photos) as photos:
            compare_storage(args, photos, Path(scratch))
            if args.commit:
                compare_commits(args, photos)


if __name__ == "__main__":
    main()
