"""DaliOptions: the knobs of DALI's GPU decoder."""

from dataclasses import dataclass

from ofpipe._base import checks


@dataclass(frozen=True, kw_only=True)
class DaliOptions:
    """Passed on to `fn.decoders.image_slice` under these names. docs/gpu.md explains them."""

    hw_decoder_load: float = 0.65
    hybrid_huffman_threshold: int = 1_000_000
    preallocate_width_hint: int = 0
    preallocate_height_hint: int = 0
    device_memory_padding: int = 16 << 20
    host_memory_padding: int = 8 << 20
    jpeg_fancy_upsampling: bool | None = None  # None: where nvJPEG can do it for a window
    affine: bool = False

    def __post_init__(self) -> None:
        checks.probability("hw_decoder_load", self.hw_decoder_load)
        for name in self.__dataclass_fields__:
            if name.endswith(("_threshold", "_hint", "_padding")):
                checks.integer(name, getattr(self, name), 0)
        checks.choice("jpeg_fancy_upsampling", self.jpeg_fancy_upsampling, [None, True, False])
        checks.flag("affine", self.affine)
