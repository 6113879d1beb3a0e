"""Random chains of calls on an image. Each call takes a value and a generator of its own."""

import copy
import io
import pickle

import numpy as np
import torch
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat
from torchvision import transforms as v1
from torchvision.transforms import functional as f1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as f2

MODES = [v1.InterpolationMode[name] for name in ("NEAREST", "BILINEAR", "BICUBIC")]


def side(r):
    return r.choice(
        [1, 2, 3, r.randint(1, 90), r.randint(8, 90), r.randint(8, 90), 0, -1][
            : r.choice([6, 6, 6, 8])
        ]
    )


def size(r):
    return r.choice([tuple, tuple, list, np.array])([side(r), side(r)])


def box(image, r):
    (x, right), (y, bottom) = (sorted(r.randint(-5, n + 5) for _ in "ab") for n in image.size)
    inside = max(x, 0), max(y, 0), min(right, image.width), min(bottom, image.height)
    return r.choice(
        [inside, inside, (x, y, right, bottom), (x + 0.5, y + 0.5, right + 0.3, bottom)]
    )


def inner_box(image, r):
    (x, right), (y, bottom) = (
        sorted(r.choice([0, n, r.randint(0, n), r.uniform(0, n), 0.005]) for _ in "ab")
        for n in image.size
    )
    return x, y, right, bottom


def color(r):
    level = r.randrange(256)
    return r.choice([0, None, level, (level,), (level, 9, 200), (1, 2, 3, 4), "teal", 300, 1.5])


def factor(r):
    return r.choice([0, 1, 0.5, r.uniform(0, 2), r.uniform(-1, 3), np.float32(r.random())])


def padding(r):
    return [r.randint(-2, 12) for _ in range(r.choice([1, 2, 4, 4, 3]))]


def api(r, *choices):
    return r.choice(choices or (v1, v2))


def in_place(change):
    return lambda value, r: (change(value, r), value)[1]


def set_pixel(image, r):
    image.load()[0, 0] = 7


def compressed(image, r):
    image.save(file := io.BytesIO(), r.choice(["JPEG", "PNG"]))
    return Image.open(file)


def enhanced(image, r):
    kind = r.choice(["Brightness", "Contrast", "Color", "Sharpness"])
    enhancer = getattr(ImageEnhance, kind)(image)
    if r.random() < 0.1:
        image.paste(9, (0, 0, 2, 2))
    return enhancer.enhance(factor(r))


def table(image, r):
    kind = r.choice([int, int, float, np.int64])
    return [
        kind(r.uniform(-9, 270) if r.random() < 0.001 else r.uniform(0, 255))
        for _ in range(256 * len(image.getbands()))
    ]


ON_IMAGES = [
    lambda i, r: i.convert(r.choice(["RGB", "RGB", "L", "L", None, "RGBA", "P", "HSV", "F", "1"])),
    lambda i, r: i.convert("RGB"),
    lambda i, r: i.crop(box(i, r)),
    lambda i, r: i.crop(box(i, r)),
    lambda i, r: i.resize(size(r), r.choice([None, *range(7)])),
    lambda i, r: i.resize(size(r), resample=Image.Resampling(r.randrange(6))),
    lambda i, r: i.resize(size(r), box=box(i, r), reducing_gap=r.choice([None, 2.0])),
    lambda i, r: i.resize(r.choice([size(r), i.size]), r.randrange(5), inner_box(i, r)),
    lambda i, r: i.transpose(r.randrange(8)),
    lambda i, r: i.rotate(
        r.choice([90, 180, r.uniform(-50, 50)]),
        r.choice([0, 2, 3]),
        r.random() < 0.2,
        fillcolor=color(r),
    ),
    lambda i, r: i.transform(
        i.size, 0, (1, r.uniform(-1, 1), r.randint(-4, 4), 0, 1, factor(r)), r.choice([0, 2, 3])
    ),
    lambda i, r: i.point(r.choice([table(i, r), lambda n: n * 0.7, lambda n: 255 - n])),
    lambda i, r: i.filter(r.choice([ImageFilter.GaussianBlur(3 * factor(r)), ImageFilter.SMOOTH])),
    lambda i, r: r.choice([copy.copy, copy.deepcopy, Image.Image.copy])(i),
    lambda i, r: pickle.loads(pickle.dumps(i)),
    lambda i, r: Image.fromarray(r.choice([np.array, np.asarray])(i)),
    lambda i, r: Image.blend(i.point(lambda n: n // 2), i, factor(r)),
    lambda i, r: Image.merge(i.mode, i.split()[::-1]),
    lambda i, r: ImageChops.add(i, ImageOps.mirror(i), 2),
    lambda i, r: getattr(
        ImageOps,
        r.choice(["autocontrast", "equalize", "invert", "flip", "grayscale", "exif_transpose"]),
    )(i),
    lambda i, r: ImageOps.autocontrast(i, cutoff=r.choice([0, 5])),
    lambda i, r: ImageOps.solarize(ImageOps.posterize(i, r.randint(1, 8)), r.randrange(257)),
    lambda i, r: ImageOps.expand(i, r.choice([r.randint(-2, 5), tuple(padding(r))]), color(r)),
    lambda i, r: r.choice([ImageOps.fit, ImageOps.pad, ImageOps.contain])(i, tuple(size(r))),
    enhanced,
    enhanced,
    compressed,
    in_place(lambda i, r: i.load()),
    in_place(set_pixel),
    in_place(lambda i, r: i.thumbnail((side(r), side(r)))),
    in_place(lambda i, r: i.draft(r.choice(["L", "RGB"]), (8, 8))),
    in_place(lambda i, r: i.paste(i.crop((0, 0, 4, 4)), (3, 2))),
    in_place(lambda i, r: i.putalpha(9)),
    in_place(lambda i, r: i.putpixel((0, 0), 3)),
    in_place(lambda i, r: i.putpalette(range(9, 99))),
    in_place(lambda i, r: i.frombytes(bytes(reversed(i.tobytes())))),
    in_place(lambda i, r: i.info.update(r.choice([{"transparency": 3}, {"list": [1]}]))),
    in_place(lambda i, r: i.info.update(seen=(i.getpixel((0, 0)), ImageStat.Stat(i).sum))),
    in_place(lambda i, r: ImageOps.exif_transpose(i, in_place=True)),
    in_place(lambda i, r: ImageDraw.Draw(i).line((0, 0, 20, 9), 200)),
    in_place(lambda i, r: i.close() if r.random() < 0.2 else i.getexif()),
    lambda i, r: api(r, f1, f2).adjust_hue(i, r.choice([r.uniform(-0.5, 0.5), 0, -0.5, 0.6])),
    lambda i, r: api(r, f1, f2).adjust_gamma(i, 2 * r.random()),
    lambda i, r: api(r, f1, f2).rgb_to_grayscale(i, r.choice([1, 3])),
]
ON_BOTH = [
    lambda x, r: api(r).RandomResizedCrop(side(r), interpolation=r.choice(MODES))(x),
    lambda x, r: api(r).Resize(side(r), r.choice(MODES))(x),
    lambda x, r: api(r).CenterCrop(side(r))(x),
    lambda x, r: api(r).RandomCrop(side(r), 4, pad_if_needed=True)(x),
    lambda x, r: api(r).Pad(
        padding(r),
        r.choice([0, 77, (1, 2, 3)]),
        r.choice(["constant", "edge", "reflect", "symmetric"]),
    )(x),
    lambda x, r: r.choice([api(r).RandomHorizontalFlip, api(r).RandomVerticalFlip])(0.9)(x),
    lambda x, r: api(r).ColorJitter(0.4, 0.4, 0.4, 0.1)(x),
    lambda x, r: api(r).RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 9, r.choice(MODES), 50)(x),
    lambda x, r: api(r).RandomPerspective(p=1)(x),
    lambda x, r: r.choice([api(r).RandAugment, api(r).TrivialAugmentWide])(
        interpolation=r.choice(MODES)
    )(x),
]
TO_TENSORS = [f1.to_tensor, f1.to_tensor, f1.pil_to_tensor, f2.to_image, f2.pil_to_tensor]


def by_channel(r):
    values = [r.choice([0.5, r.uniform(0.1, 1), 1]) for _ in range(r.choice([1, 3, 3, 3, 2]))]
    return r.choice([list, tuple, torch.tensor, np.array])(values)


def operand(r):
    column = torch.tensor([0.3, 1.5, r.random()]).view(3, 1, 1)
    return r.choice(
        [
            2,
            255,
            0,
            -0.0,
            0.5,
            r.random(),
            column,
            column.double(),
            column.flatten(),
            torch.tensor(3),
            np.float32(0.7),
            True,
        ]
    )


def assign(tensor, r):
    index = r.choice([(..., slice(1, 4), slice(2)), 0, (slice(None), 1), (9, 9), None, [0]])
    values = torch.rand(tensor[index].shape)
    tensor[index] = r.choice([0, 0.25, 300, values, values[..., :1]])
    values.zero_()


def copied_into(tensor, r):
    shape = [2, *tensor.shape[:-1], tensor.shape[-1] + r.randrange(2)]
    batch = torch.zeros(shape, dtype=r.choice([tensor.dtype, torch.float32]))
    if r.random() < 0.5:
        batch[1, ..., : tensor.shape[-1]] = tensor
    else:
        batch[0, ..., : tensor.shape[-1]].copy_(tensor)
    return batch


def dtype(r):
    return r.choice(
        [
            torch.float32,
            torch.float32,
            torch.half,
            torch.bfloat16,
            torch.double,
            torch.uint8,
            torch.int64,
        ]
    )


ON_TENSORS = [
    lambda t, r: api(r).Normalize(by_channel(r), by_channel(r), r.random() < 0.3)(t),
    lambda t, r: api(r).Normalize([0.4, 0.5, 0.6], [0.2, 0.3, r.choice([0.1, 0])])(t),
    lambda t, r: f1.convert_image_dtype(t, dtype(r)),
    lambda t, r: v2.ToDtype(dtype(r), scale=r.random() < 0.8)(t),
    lambda t, r: t.to(
        dtype(r), **r.choice([{}, {}, {"memory_format": torch.contiguous_format}, {"copy": True}])
    ),
    lambda t, r: getattr(
        t, r.choice(["float", "float", "half", "clone", "contiguous", "detach", "neg"])
    )(),
    lambda t, r: getattr(t, r.choice(["add", "sub", "mul", "div", "clamp"]) + r.choice(["", "_"]))(
        operand(r)
    ),
    lambda t, r: getattr(
        t, r.choice(["__rsub__", "__imul__", "__truediv__", "__itruediv__", "__radd__"])
    )(operand(r)),
    lambda t, r: torch.sub(operand(r), t) if r.random() < 0.3 else torch.mul(t, operand(r)),
    lambda t, r: t.flip(r.choice([-1, -2, 0, [2]])),
    lambda t, r: api(r).RandomErasing(1, value=r.choice([0, "random"]), inplace=r.random() < 0.5)(
        t
    ),
    lambda t, r: torch.stack(
        [t, r.choice([t, t.clone(), t.detach(), t.flip(-1)])], *r.choice([[], [0], [1]])
    ),
    lambda t, r: torch.utils.data.default_collate([t, t.clone()]),
    lambda t, r: torch.utils.data.default_collate(
        r.sample([t, torch.ones(t.shape, dtype=t.dtype)], 2)
    ),
    lambda t, r: torch.cat([t, t]),
    lambda t, r: r.choice([copy.copy, copy.deepcopy, v2.ToPureTensor(), v2.ToImage()])(t),
    lambda t, r: pickle.loads(pickle.dumps(t)),
    lambda t, r: torch.from_numpy(np.asarray(t)).clone(),
    lambda t, r: r.choice([torch.as_tensor, torch.nn.Identity()])(t),
    # These are copied, since torch's own queue would free the memory that they share.
    lambda t, r: torch.from_dlpack(t).clone(),
    lambda t, r: f1.to_pil_image(t).copy(),
    lambda t, r: t[..., 1:, ::2],
    lambda t, r: t.movedim(-3, -1),
    copied_into,
    in_place(assign),
    in_place(lambda t, r: t[0].zero_()),
    in_place(lambda t, r: t.numpy().fill(3)),
    in_place(lambda t, r: setattr(t, "note", (tuple(t.shape), t.stride(), t.dtype, len(t)))),
]


def run_chain(file, r):
    """Gives some of the values on the way, which later calls may have changed, and each error."""
    try:
        values, results = [Image.open(io.BytesIO(file))], []
    except OSError as error:
        return [type(error)]
    for step in range(r.randint(1, 9)):
        value = values[-1] if r.random() < 0.85 else r.choice(values)
        try:
            # torch's warps read stray memory in half precision.
            if r.random() < 0.2 and getattr(value, "itemsize", 1) != 2:
                value = r.choice(ON_BOTH)(value, r)
            elif isinstance(value, torch.Tensor):
                value = r.choice(ON_TENSORS)(value, r)
            elif r.random() < 0.2:
                value = r.choice(TO_TENSORS)(value)
            else:
                value = r.choice(ON_IMAGES)(value, r)
            values.append(value)
        except Exception as error:
            results.append((step, type(error), str(error).split(" at 0x")[0]))
    kept = [value for value in values[:-1] if r.random() < 0.3] + values[-1:]
    return results + [value if is_readable(value) else None for value in kept]


def is_readable(value):
    """A closed or damaged image could not leave a worker, and nor could an Image of uint16."""
    if isinstance(value, torch.Tensor):
        return value.dtype != torch.uint16
    try:
        return value.copy() is not None
    except (OSError, SyntaxError, ValueError, AssertionError):
        return False
