"""Times the loader on a slow disk, on a web server and with a cache. It needs Linux.

The slow disk is slow_disk.c, which makes each open and read wait.
"""

import argparse
import ctypes
import http.server
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import harness

_REQUEST_SECONDS = 0.03
_LARGE_INDEX = 100 << 20  # more than a loader keeps
_PARTS, _FILES = "parts in the page cache", "loose files in the page cache"
_SLOW_PARTS, _SLOW_FILES = (f"{kind}, 5 ms an open and read" for kind in ("parts", "loose files"))
_WEB = "HTTP, 30 ms a request, block shuffle"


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
        """Ignores the error, since a loader that is dropped hangs up."""


@contextmanager
def web_server(folder: Path) -> Iterator[tuple[str, int]]:
    """Serves the folder on loopback, and yields its URL and the id of its process."""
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


class Case(NamedTuple):
    data: list[str] | str
    baseline: str = _PARTS
    shuffle: bool | str = True
    cache_dir: str | None = None

    def loader(self, args: argparse.Namespace) -> Any:
        import ofpipe

        data: Any = self.data
        if self.cache_dir:
            data = ofpipe.OFRecordDataset(data, cache_dir=self.cache_dir)
        return ofpipe.ImageLoader(
            data, args.batch_size, num_threads=args.threads, shuffle=self.shuffle
        )


def write_folder(photos: harness.Photos, folder: Path) -> str:
    """Writes a folder per class, in which the photos are repeated as hard links."""
    first: dict[str, Path] = {}
    for number, (file, label) in enumerate(zip(photos.files, photos.labels, strict=True)):
        path = folder / f"class{label:05}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if first.setdefault(file, path) == path:
            shutil.copyfile(file, path)
        else:
            path.hardlink_to(first[file])
    return str(folder)


def cases_for(photos: harness.Photos, scratch: Path, url: str) -> dict[str, Case]:
    folder, times = photos.indexed[0], len(photos.indexed)
    slow = shutil.copytree(folder, scratch / "slow/parts", copy_function=os.link)
    many = -(-_LARGE_INDEX // sum(f.stat().st_size for f in folder.glob("ofpipe-index/*")))
    urls = [f"{url}/{folder.name}"] * times
    return {
        _PARTS: Case([str(folder)] * times),
        _FILES: Case(write_folder(photos, scratch / "photos")),
        _SLOW_PARTS: Case([str(slow)] * times),
        "the same, with an index too large to keep": Case([str(slow)] * many),
        _SLOW_FILES: Case(write_folder(photos, scratch / "slow/photos"), _FILES),
        _WEB: Case(urls, shuffle="block"),
        "a warm cache_dir": Case(urls, cache_dir=str(scratch / "cache")),
    }


@contextmanager
def disk_waiting(seconds: float) -> Iterator[None]:
    setting = ctypes.c_long.in_dll(ctypes.CDLL(None), "slow_microseconds")
    before, setting.value = setting.value, round(seconds * 1e6)
    try:
        yield
    finally:
        setting.value = before


def compare_rates(args: argparse.Namespace, cases: dict[str, Case], server: int) -> None:
    counts, seconds = Counter[str](), defaultdict[str, float](float)

    def batches(name: str) -> Iterator[int]:
        loader, last = cases[name].loader(args), time.process_time()
        for count in harness.endless(loader):
            now = time.process_time()
            counts[name] += count
            seconds[name], last = seconds[name] + now - last, now
            yield count

    with disk_waiting(0):  # a first epoch fills the cache, and indexes the loose files
        for name, case in cases.items():
            if case.cache_dir or name in (_FILES, _SLOW_FILES):
                for _ in case.loader(args):
                    pass
    before = cpu_seconds(server)
    rates = harness.alternate({n: partial(batches, n) for n in cases}, args.rounds, args.seconds)
    spent = cpu_seconds(server) - before
    print("| Storage | img/s | CPU µs an image | Ratio | To |\n" + "|---" * 5 + "|")
    for name, case in cases.items():
        ratios = [a / b for a, b in zip(rates[name], rates[case.baseline], strict=True)]
        cells = [harness.spread(rates[name], ",.0f"), f"{seconds[name] / counts[name] * 1e6:.0f}"]
        cells += (
            ["", ""] if name in (_PARTS, _FILES) else [harness.spread(ratios, ".2f"), case.baseline]
        )
        print(f"| {' | '.join([name, *cells])} |")
    print(f"\nThe web server took {spent / counts[_WEB] * 1e6:.0f} µs of CPU time an image.")


def fill_and_hang(args: argparse.Namespace, case: Case, pipe: Any) -> None:
    """Sends its peak memory over an epoch, and then loads on until it is interrupted."""
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    loader = case.loader(args)
    for number, _ in enumerate(loader):
        time.sleep(0.5 * (number % 40 == 20))  # so that reading gets as far ahead as it may
    with disk_waiting(1000):
        pipe.send(harness.megabytes("VmHWM"))
        pipe.recv()
        for _ in harness.endless(loader):
            pass


def memory_and_exit(args: argparse.Namespace, cases: dict[str, Case], server: int) -> None:
    print("\n| Storage | Peak MB | Above the page cache | Seconds to end at Ctrl-C |")
    print("|---|---|---|---|")
    context, peaks = multiprocessing.get_context("spawn"), {}
    for name in _PARTS, _SLOW_PARTS, _SLOW_FILES, _WEB:
        ours, theirs = context.Pipe()
        child = context.Process(target=fill_and_hang, args=(args, cases[name], theirs))
        child.start()
        theirs.close()
        peaks[name] = ours.recv()
        os.kill(server, signal.SIGSTOP)
        ours.send("go on")
        time.sleep(0.5)
        began = time.perf_counter()
        os.kill(child.pid or 0, signal.SIGINT)
        child.join()
        seconds = time.perf_counter() - began
        os.kill(server, signal.SIGCONT)
        more = peaks[name] - peaks[_PARTS]
        print(f"| {name} | {peaks[name]:.0f} | {more:.0f} | {seconds:.1f} |", flush=True)


def main() -> None:
    parser, tables = harness.arguments(__doc__), ["rates", "memory"]
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.set_defaults(rounds=3, seconds=2)
    args = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with tempfile.TemporaryDirectory() as scratch:
        if "slow_disk" not in os.environ.get("LD_PRELOAD", ""):
            library, source = f"{scratch}/slow_disk.so", Path(__file__).with_name("slow_disk.c")
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
            environment = os.environ | {"LD_PRELOAD": library, "XDG_CACHE_HOME": scratch}
            sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)
        with (
            harness.prepared(args.photos) as photos,
            web_server(photos.indexed[0].parent) as (url, server),
        ):
            cases = cases_for(photos, Path(scratch), url)
            if "rates" in args.only:
                compare_rates(args, cases, server)
            if "memory" in args.only:
                memory_and_exit(args, cases, server)


if __name__ == "__main__":
    main()
