"""Says why an image leaves the fast path, in the words of `loader.stats` and `ofpipe bench`."""

from ofpipe._backends.image_files import jpeg_markers
from ofpipe._sources.samples import SampleTable

NO_INDEX = "no index"
PROGRESSIVE = "progressive JPEG"
UNUSUAL_JPEG = "unusual JPEG"
NOT_JPEG = "not JPEG"
REFUSED = "refused by the back end"


def fallback_cause(samples: SampleTable, i: int) -> str:
    """Returns why the first back end has left sample `i` to a later one."""
    if samples.file[i, 0] >= 0:  # it is still in its file
        return NOT_JPEG if samples.is_png[i] else REFUSED
    image = samples.encoded_image(i)
    if image.seek_points:
        return REFUSED
    if image.data[:2] != jpeg_markers.START_OF_IMAGE:
        return NOT_JPEG
    is_progressive = jpeg_markers.read_structure(bytes(image.data), 0).is_progressive
    return PROGRESSIVE if is_progressive else UNUSUAL_JPEG
