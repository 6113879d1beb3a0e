"""A web server on loopback that can misbehave, and datasets for it."""

import email.utils
import http.server
import os
import re
import threading
from pathlib import Path

from ofpipe import OFRecordDataset
from ofpipe._storage import retry
from support import jpeg, write_images

FILES = [jpeg(16, 16, seed) for seed in range(7)]


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.honours_ranges, self.tells, self.sent = True, "ETag", []
        self.query, self.refusal_headers = None, {}  # the query that it demands, if any
        self.closing = threading.Event()
        self.intercept = lambda path: None  # may wait, and may give a status to answer with

    def handle_error(self, *_):
        """A client may hang up."""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.path, _, query = self.path.partition("?")
        server, path = self.server, self.server.root / self.path.lstrip("/")
        if server.query not in (None, query):
            return self.answer(403)
        if status := server.intercept(path) or (not path.exists() and 404):
            return self.answer(status, headers=server.refusal_headers)
        if path.is_dir():
            links = "".join(
                f'<a href="{self.path.rstrip("/")}/{n}">x</a>' for n in os.listdir(path)
            )
            return self.answer(200, links.encode(), {"Content-Type": "text/html"})
        changed, size = path.stat().st_mtime, path.stat().st_size
        told = {"Last-Modified": email.utils.formatdate(changed, usegmt=True), "ETag": changed}
        headers = {key: value for key, value in told.items() if key == server.tells}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span or not server.honours_ranges:
            return self.answer(200, path.read_bytes(), headers)
        headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{size}"
        server.sent.append(int(span[2]) + 1 - int(span[1]))
        with open(path, "rb") as file:
            file.seek(int(span[1]))
            self.answer(206, file.read(int(span[2]) + 1 - int(span[1])), headers)

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=()):
        self.send_response_only(status)
        for header in dict(headers, **{"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def serving(tmp_path, monkeypatch):
    """Serves the test's folder, for use as a fixture."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(retry, "_FIRST_PAUSE", 0.001)
    with Server(tmp_path) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.closing.set()
        running.shutdown()


def dataset(count, part_records=None, folder="d", **options):
    images = [FILES[i % 7] for i in range(count)]
    return write_images(Path(folder), images, part_records=part_records, **options)


def labels(url, **options):
    return [record["class/label"][0] for record in OFRecordDataset(url, **options)]
