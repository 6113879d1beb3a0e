"""Tells a file from the one that it has replaced, and from files of its name in other stores."""

import re
from collections.abc import Mapping
from typing import Any

from ofpipe._base.credentials import redacted

# Tags come before times, which may differ between a listing and the answer about one file.
_TAGS = (
    *("etag", "generation", "blobid", "xethash", "sha", "sha256", "hex", "crc", "contentmd5"),
    *("md5", "md5hash", "md5checksum", "contenthash", "digest", "versionid"),
)
_TIMES = (
    *("mtime", "lastmodified", "modificationtime", "modifiedtime", "modified", "modify"),
    *("updated", "timemodified", "created"),
)
# The options of a file system that say where its files lie, or hold those that do.
_ORIGIN_OPTIONS = (
    *("fo", "host", "port", "endpoint", "endpoint_url", "base_url", "account_name", "path"),
    *("org", "repo", "username", "target_options", "client_kwargs"),
)
# The parameters that sign a URL. Any other may choose the file, as in download?id=7.
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|.*(sig|signature|accessid|accesskeyid)|expires|policy|key-pair-id"
    r"|s[eiprtv]|s[ip][pr]|s[sr]t?|sk[estv]|sk[ot]id)=.*",
    re.IGNORECASE,
)


def tag_of(entry: Mapping[str, Any]) -> str:
    return next(iter(_values(entry, _TAGS)), "")


def version_of(entry: Mapping[str, Any]) -> str:
    """Returns what changes when the file does, or nothing if the store tells no such thing."""
    return tag_of(entry) or " ".join(_values(entry, _TIMES))


def origin_of(options: Mapping[str, Any]) -> str:
    """Returns where a file system's files lie, whichever credentials open it."""
    given = [options[key] for key in _ORIGIN_OPTIONS if options.get(key)]
    return " ".join(origin_of(v) if isinstance(v, Mapping) else unsigned(str(v)) for v in given)


def unsigned(url: str) -> str:
    """Returns what stays of a URL when it is signed anew. It is for hashing, not for showing."""
    path, _, query = url.partition("?")
    kept = [parameter for parameter in query.split("&") if not _SIGNING.fullmatch(parameter)]
    return f"{redacted(path)}?{'&'.join(kept)}"


def _values(entry: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    told = {key.lower().replace("_", "").replace("-", ""): value for key, value in entry.items()}
    return [str(told[key]) for key in keys if told.get(key)]
