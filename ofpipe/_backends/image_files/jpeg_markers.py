"""Walks a JPEG file's markers, to tell what libjpeg passes over in silence."""

import re
from dataclasses import dataclass, field

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xC6, 0xCA, 0xCE}
_START_OF_SCAN = 0xDA


@dataclass
class JpegStructure:
    """Holds what a file's markers tell of its frame and its scans."""

    scan_count: int = 0
    last_scan_end: int = 0
    has_end_marker: bool = False
    frame_marker: int = 0
    component_count: int = 0
    # Each (component, coefficient) that no scan has given in full precision.
    unfinished: set[tuple[int, int]] = field(default_factory=set)

    @property
    def is_progressive(self) -> bool:
        return self.frame_marker in _PROGRESSIVE_FRAMES

    @property
    def is_arithmetic(self) -> bool:
        return self.frame_marker >= 0xC9


def is_whole_baseline(data: bytes) -> bool:
    """Tells whether the markers show 1 or 3 components in one baseline scan, and an end marker."""
    if not data.startswith(START_OF_IMAGE):
        return False
    found = read_structure(data, 1)
    is_baseline = found.frame_marker == 0xC0 and found.component_count in (1, 3)
    return is_baseline and found.has_end_marker and not found.unfinished


def read_structure(data: bytes, most_scans: int) -> JpegStructure:
    """Reads the markers of the file's first picture, up to one scan past `most_scans`."""
    structure = JpegStructure()
    match = _MARKER.search(data, 2)
    while match and structure.scan_count <= most_scans:
        if match[0] == END_OF_IMAGE:
            structure.has_end_marker = True
            break
        marker, start = match[0][1], match.end()
        end = start + max(2, int.from_bytes(data[start : start + 2], "big"))
        body = data[start + 2 : end]
        match = _MARKER.search(data, end)
        if marker in _FRAMES:
            structure.frame_marker, structure.component_count = marker, len(body[6::3])
            structure.unfinished = {(c, k) for c in body[6:18:3] for k in range(64)}
        elif marker == _START_OF_SCAN and len(body) >= 6 and end <= len(data):
            structure.scan_count += 1
            structure.last_scan_end = match.start() if match else len(data)
            first, last, precision = body[-3:] if structure.is_progressive else (0, 63, 0)
            if precision & 15 == 0:
                given = range(first, last + 1)
                structure.unfinished -= {(c, k) for c in body[1:-3:2][:4] for k in given}
    return structure
