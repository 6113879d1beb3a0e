"""Decodes and resizes with Pillow, which needs no compiler and is the reference for the others."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from ofpipe._backends.image_files.pillow_files import BadImageError, UnclearImageError, require_size
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.interface import Backend, Resources
from ofpipe._backends.output import Output
from ofpipe._backends.pillow.resize import apply_crop
from ofpipe._sources.samples import SampleTable, Status, indices_of


class PillowBackend(Backend):
    merit = "it runs everywhere"
    advice = "the native back end is several times as fast as Pillow"

    def __init__(self, resources: Resources) -> None:
        self._workers = resources.workers

    def decode(self, samples: SampleTable, outputs: list[Output], to_rgb: RgbConversion) -> None:
        def decode_sample(i: int) -> None:
            row = int(samples.row[i])
            with failure_noted(samples, i):
                image = decoded_image(samples, i, outputs, to_rgb, with_core=False)
                for output in outputs:
                    crop = output.crops[row].tolist()
                    output.put(row, apply_crop(image, crop, output.resampling))
                samples.status[i] = Status.DONE

        chosen = indices_of(samples.open_in_memory())
        samples.seconds["decode"] += self._workers.time_each(decode_sample, chosen)


def decoded_image(
    samples: SampleTable, i: int, outputs: list[Output], to_rgb: RgbConversion, with_core: bool
) -> Image.Image:
    """Returns the sample's image in mode RGB, or in L where that is all that the outputs need."""
    from_rgb = any(output.format.gray_from_rgb for output in outputs)
    gray = any(output.format.color == "GRAY" for output in outputs) and not from_rgb
    image = samples.encoded_image(i)
    decoded = to_rgb.decode(image.data, gray, bool(image.seek_points), with_core)
    require_size(decoded, image.width, image.height)
    return decoded.convert("L") if from_rgb else decoded


@contextmanager
def failure_noted(samples: SampleTable, i: int) -> Iterator[None]:
    """Turns an error from reading the file of sample `i` into that sample's status."""
    try:
        yield
    except UnclearImageError as error:  # no failure, since it must be neither skipped nor unindexed
        samples.status[i], samples.blank[i] = Status.DONE, str(error)
    except BadImageError as error:
        samples.fail(i, str(error))
    except MemoryError:
        samples.status[i] = Status.NO_MEMORY
    except OSError as error:
        samples.fail(i, f"cannot be decoded now: {error}", Status.UNREADABLE)
