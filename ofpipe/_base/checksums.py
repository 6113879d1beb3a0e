"""Computes CRC-32C, which guards records, index entries and cached pages."""

import google_crc32c

OF_SEALED = 0x48674BC7  # the checksum of any bytes that end in their own


def checksum(data: bytes) -> int:
    return int(google_crc32c.value(data))


def sealed(data: bytes) -> bytes:
    """Returns the data followed by its checksum."""
    return data + checksum(data).to_bytes(4, "little")
