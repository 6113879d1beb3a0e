"""Bounds the memory and work that a file may ask for. Each bound is well above real data."""

import os
from dataclasses import dataclass, fields


@dataclass(slots=True)
class Limits:
    """Holds the bounds on what a file may ask for. The error for input past one gives its name.

    Set an attribute of `ofpipe.limits`, or the variable `OFPIPE_<NAME>` before importing.

    Example:
        ofpipe.limits.max_jpeg_scans = 256
    """

    max_record_bytes: int = 1 << 30
    max_image_pixels: int = 178_956_970  # where Pillow stops too
    max_jpeg_scans: int = 256
    max_archive_member_bytes: int = 1 << 30
    max_archive_members: int = 100_000_000
    max_line_length: int = 1 << 20
    max_json_bytes: int = 1 << 36
    max_index_bytes: int = 20_000_000_000  # of all the indexes that loading keeps in one folder

    def refusal(self, name: str, subject: str) -> str:
        """Returns an error's cause for `subject`, which has passed the limit called `name`."""
        return (
            f"{subject}, above the limit of {getattr(self, name):,} "
            f"(raise ofpipe.limits.{name} or OFPIPE_{name.upper()} if that is right)"
        )

    def refusal_of_size(self, width: int, height: int) -> str:
        """Returns an error's cause for an image of that size, or "" if it is within the limit."""
        if width * height <= self.max_image_pixels:
            return ""
        return self.refusal("max_image_pixels", f"the image has {width:,} x {height:,} pixels")


def _from_environment() -> Limits:
    result = Limits()
    for field in fields(result):
        variable = f"OFPIPE_{field.name.upper()}"
        if text := os.environ.get(variable):
            if not text.isdecimal():
                raise ValueError(f"{variable} must be a whole number, not {text!r:.80}")
            setattr(result, field.name, int(text))
    return result


limits = _from_environment()


def scan_limit() -> int:
    """Returns `limits.max_jpeg_scans` as a number that the core takes, whatever a user has set."""
    return int(min(max(limits.max_jpeg_scans, 0), 2**31))
