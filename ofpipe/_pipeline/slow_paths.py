"""Why an image leaves the fast path, in the words that `loader.stats` and `ofpipe bench` use."""

from ofpipe._backends.pillow import jpeg_markers
from ofpipe._base.encoded import EncodedImage

NO_INDEX = "no index"
PROGRESSIVE = "progressive JPEG"
UNUSUAL_JPEG = "unusual JPEG"
NOT_JPEG = "not JPEG"
REFUSED = "refused by the back end"


def fallback_cause(image: EncodedImage) -> str:
    """Of an image that the first back end has left to the next."""
    if image.seek_points:
        return REFUSED
    if image.data[:2] != jpeg_markers.START_OF_IMAGE:
        return NOT_JPEG
    is_progressive = jpeg_markers.read_structure(bytes(image.data), 0).is_progressive
    return PROGRESSIVE if is_progressive else UNUSUAL_JPEG
