"""S3 and the stores that speak its protocol, through s3fs."""

from fsspec.asyn import sync

from ofpipe._storage.stores import Sink, Store, check_range, time_limit

_PIECE = 1 << 20


class S3Store(Store):
    def _stream(self, path: str, start: int, end: int, sink: Sink) -> int:
        """`cat_file` would gather the whole answer, which doubles what a block takes."""
        filesystem = self.filesystem
        bucket, key, version = filesystem.split_path(path)
        options = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}"}
        options |= filesystem.req_kw | ({"VersionId": version} if version else {})

        async def request() -> int:
            answer, at = await filesystem._call_s3("get_object", **options), start
            try:
                length = answer.get("ContentLength")
                check_range(self.name(path), start, end, answer.get("ContentRange"), length)
                while data := await answer["Body"].read(_PIECE):
                    sink(at, memoryview(data))
                    at += len(data)
            finally:
                answer["Body"].close()
            return at - start

        return int(sync(filesystem.loop, request, timeout=time_limit(end - start)))
