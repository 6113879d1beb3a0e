"""Lists the policies of Cubuk and others, "AutoAugment" (2019), as operation:probability:level."""

from collections.abc import Sequence

SubPolicy = Sequence[tuple[str, float, int | None]]

_IMAGENET = """
    Posterize:0.4:8,Rotate:0.6:9  Solarize:0.6:5,AutoContrast:0.6:0
    Equalize:0.8:0,Equalize:0.6:0  Posterize:0.6:7,Posterize:0.6:6
    Equalize:0.4:0,Solarize:0.2:4  Equalize:0.4:0,Rotate:0.8:8  Solarize:0.6:3,Equalize:0.6:0
    Posterize:0.8:5,Equalize:1:0  Rotate:0.2:3,Solarize:0.6:8  Equalize:0.6:0,Posterize:0.4:6
    Rotate:0.8:8,Color:0.4:0  Rotate:0.4:9,Equalize:0.6:0  Equalize:0:0,Equalize:0.8:0
    Invert:0.6:0,Equalize:1:0  Color:0.6:4,Contrast:1:8  Rotate:0.8:8,Color:1:2
    Color:0.8:8,Solarize:0.8:7  Sharpness:0.4:7,Invert:0.6:0  ShearX:0.6:5,Equalize:1:0
    Color:0.4:0,Equalize:0.6:0  Equalize:0.4:0,Solarize:0.2:4  Solarize:0.6:5,AutoContrast:0.6:0
    Invert:0.6:0,Equalize:1:0  Color:0.6:4,Contrast:1:8  Equalize:0.8:0,Equalize:0.6:0
"""
_CIFAR10 = """
    Invert:0.1:0,Contrast:0.2:6  Rotate:0.7:2,TranslateX:0.3:9  Sharpness:0.8:1,Sharpness:0.9:3
    ShearY:0.5:8,TranslateY:0.7:9  AutoContrast:0.5:0,Equalize:0.9:0
    ShearY:0.2:7,Posterize:0.3:7  Color:0.4:3,Brightness:0.6:7  Sharpness:0.3:9,Brightness:0.7:9
    Equalize:0.6:0,Equalize:0.5:0  Contrast:0.6:7,Sharpness:0.6:5  Color:0.7:7,TranslateX:0.5:8
    Equalize:0.3:0,AutoContrast:0.4:0  TranslateY:0.4:3,Sharpness:0.2:6
    Brightness:0.9:6,Color:0.2:8  Solarize:0.5:2,Invert:0:0  Equalize:0.2:0,AutoContrast:0.6:0
    Equalize:0.2:0,Equalize:0.6:0  Color:0.9:9,Equalize:0.6:0  AutoContrast:0.8:0,Solarize:0.2:8
    Brightness:0.1:3,Color:0.7:0  Solarize:0.4:5,AutoContrast:0.9:0
    TranslateY:0.9:9,TranslateY:0.7:9  AutoContrast:0.9:0,Solarize:0.8:3
    Equalize:0.8:0,Invert:0.1:0  TranslateY:0.7:9,AutoContrast:0.9:0
"""
_SVHN = """
    ShearX:0.9:4,Invert:0.2:0  ShearY:0.9:8,Invert:0.7:0  Equalize:0.6:0,Solarize:0.6:6
    Invert:0.9:0,Equalize:0.6:0  Equalize:0.6:0,Rotate:0.9:3  ShearX:0.9:4,AutoContrast:0.8:0
    ShearY:0.9:8,Invert:0.4:0  ShearY:0.9:5,Solarize:0.2:6  Invert:0.9:0,AutoContrast:0.8:0
    Equalize:0.6:0,Rotate:0.9:3  ShearX:0.9:4,Solarize:0.3:3  ShearY:0.8:8,Invert:0.7:0
    Equalize:0.9:0,TranslateY:0.6:6  Invert:0.9:0,Equalize:0.6:0  Contrast:0.3:3,Rotate:0.8:4
    Invert:0.8:0,TranslateY:0:2  ShearY:0.7:6,Solarize:0.4:8  Invert:0.6:0,Rotate:0.8:4
    ShearY:0.3:7,TranslateX:0.9:3  ShearX:0.1:6,Invert:0.6:0  Solarize:0.7:2,TranslateY:0.6:7
    ShearY:0.8:4,Invert:0.8:0  ShearX:0.7:9,TranslateY:0.8:3  ShearY:0.8:5,AutoContrast:0.7:0
    ShearX:0.7:2,Invert:0.1:0
"""


def _parsed(table: str) -> list[SubPolicy]:
    pairs = [[step.split(":") for step in pair.split(",")] for pair in table.split()]
    return [[(name, float(chance), int(level)) for name, chance, level in pair] for pair in pairs]


POLICIES = {"imagenet": _parsed(_IMAGENET), "cifar10": _parsed(_CIFAR10), "svhn": _parsed(_SVHN)}
