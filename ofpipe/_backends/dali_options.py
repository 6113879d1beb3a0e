"""Holds the settings of DALI's GPU decoder."""

from dataclasses import dataclass

from ofpipe._base import checks


@dataclass(frozen=True, kw_only=True)
class DaliOptions:
    """Holds the `dali_options` of an ImageLoader with `backend="dali"`, under DALI's own names.

    Args:
        hw_decoder_load: This share of a batch goes to the GPU's hardware decoder.
        hybrid_huffman_threshold: Other windows with fewer pixels are Huffman-decoded on the CPU.
        preallocate_width_hint: The hardware decoder reserves buffers for images this wide.
        preallocate_height_hint: The hardware decoder reserves buffers for images this high.
        device_memory_padding: Each thread reserves this many bytes on the GPU.
        host_memory_padding: Each thread reserves this many bytes of pinned memory.
        jpeg_fancy_upsampling: It smooths chroma as Pillow does. None turns it on from nvJPEG 13.2.
        affine: It pins DALI's threads to cores.

    Example:
        options = ofpipe.DaliOptions(hw_decoder_load=0.75)
    """

    hw_decoder_load: float = 0.65
    hybrid_huffman_threshold: int = 1_000_000
    preallocate_width_hint: int = 0
    preallocate_height_hint: int = 0
    device_memory_padding: int = 16 << 20
    host_memory_padding: int = 8 << 20
    jpeg_fancy_upsampling: bool | None = None
    affine: bool = False

    def __post_init__(self) -> None:
        checks.probability("hw_decoder_load", self.hw_decoder_load)
        for name in self.__dataclass_fields__:
            if name.endswith(("_threshold", "_hint", "_padding")):
                checks.integer(name, getattr(self, name), 0)
        checks.choice("jpeg_fancy_upsampling", self.jpeg_fancy_upsampling, [None, True, False])
        checks.flag("affine", self.affine)
