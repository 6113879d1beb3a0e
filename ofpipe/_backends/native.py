"""Decodes JPEG and PNG in our core, which also resizes and augments what Pillow has to decode."""

from functools import lru_cache

from PIL import Image

from ofpipe import _core
from ofpipe._backends.formats import PixelFormat, Resampling
from ofpipe._backends.image_files.rgb_conversion import RgbConversion
from ofpipe._backends.interface import Backend, Resources, UnavailableError
from ofpipe._backends.output import Output
from ofpipe._backends.pillow.backend import decoded_image, failure_noted
from ofpipe._backends.pillow.resize import HEIGHT_FIRST
from ofpipe._base.limits import scan_limit
from ofpipe._base.threads import exit_flag
from ofpipe._plan.noise import normal_quantiles
from ofpipe._sources.samples import DONE, SampleTable, indices_of

_MOST_SIDE = 65535  # as in a JPEG


class NativeBackend(Backend):
    merit = "it is the fastest on a CPU"
    needs_seek_points = reads_files = augments = True

    @classmethod
    def require_installed(cls) -> None:
        if _core.missing_reason:
            raise UnavailableError(
                f"the native core is unavailable, because {_core.missing_reason}"
            )

    def __init__(self, resources: Resources) -> None:
        assert resources.engine
        self._engine, self._workers = resources.engine, resources.workers
        self.detail = f" ({_core.kernel_level()} kernels)"
        if _core.kernel_level() != _core.native.kernel_levels()[-1]:
            self.advice = "unset OFPIPE_KERNELS, which forces slower kernels"
        elif not _core.decodes_png:
            self.advice = "install the package deflate, without which Pillow decodes PNG files"

    def decode(self, samples: SampleTable, outputs: list[Output], to_rgb: RgbConversion) -> None:
        engine, targets = self._engine.get(), list(map(core_target, outputs))
        settings = exit_flag, scan_limit(), bool(to_rgb.background)
        seconds = engine.decode(samples.table, samples.buffers, samples.files, targets, *settings)
        for stage, spent in zip(["read", "decode", "augment"], seconds, strict=True):
            samples.seconds[stage] += spent
        if samples.all_are(DONE):
            return
        augment_seconds: list[float] = []

        def decode_with_pillow(i: int) -> None:
            with failure_noted(samples, i):
                image = decoded_image(samples, i, outputs, to_rgb, with_core=True)
                if targets:
                    pixels, row = core_pixels(image), int(samples.row[i])
                    spent = engine.fill_from_pixels(pixels, *image.size, targets, row)
                    augment_seconds.append(spent)
                samples.status[i] = DONE

        rest = samples.open_in_memory() & (samples.size.max(axis=1) <= _MOST_SIDE)
        samples.by_pillow = indices_of(rest & (samples.is_png == 0))
        total = self._workers.time_each(decode_with_pillow, indices_of(rest))
        samples.seconds["decode"] += total - sum(augment_seconds)
        samples.seconds["augment"] += sum(augment_seconds)


def core_pixels(image: Image.Image) -> bytes:
    """Copies the pixels of an L or RGB image, as they lie in Pillow's memory."""
    return image.tobytes("raw", "L" if image.mode == "L" else "RGBX")


def core_target(output: Output) -> "_core.native.Target":
    """Returns the core's view of an output. The functions below do the same for its settings."""
    settings = core_resampling(output.resampling), core_format(output.host_format)
    programs = core_programs(output)
    return _core.native.Target(output.crops, output.locations, output.blocks, *settings, programs)


def core_programs(output: Output) -> "_core.native.Programs | None":
    if (given := output.programs) is None:
        return None
    return _core.native.Programs(given.operations, given.spans(), normal_quantiles())


@lru_cache(maxsize=16)
def core_resampling(resampling: Resampling) -> "_core.native.Resampling":
    native = _core.native
    interpolation, antialias = native.Interpolation[resampling.interpolation], resampling.antialias
    height_first = native.HeightFirst[HEIGHT_FIRST if antialias else "never"]
    return native.Resampling(interpolation, antialias, height_first, resampling.reducing_gap or 0)


@lru_cache(maxsize=16)
def core_format(form: PixelFormat) -> "_core.native.PixelFormat":
    native = _core.native
    color, element = native.Color[form.color], native.Element[form.dtype]
    return native.PixelFormat(color, element, form.channels_last, form.table, form.gray_from_rgb)
