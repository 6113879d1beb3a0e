"""Uses an installed ofpipe on `data` in the current folder:  use_installed.py EXPECTED_BACKEND"""

import io
import pathlib
import sys

import numpy
import PIL
import torch
from PIL import Image

import ofpipe

package = pathlib.Path(ofpipe.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
assert not list(package.rglob("*.cpp"))
dataset = ofpipe.OFRecordDataset("data")
for backend in "auto", "pillow":
    loader = ofpipe.ImageLoader(
        dataset,
        8,
        backend=backend,
        dtype=torch.uint8,
        with_index=True,
        with_window=True,
        flip=False,
    )
    assert loader.backend == (sys.argv[1] if backend == "auto" else backend), loader.backend_reason
    for batch in loader:
        for pixels, label, number, window, _ in zip(*batch, strict=True):
            (file,), (x, y, width, height) = dataset[number]["encoded"], window.tolist()
            cut = Image.open(io.BytesIO(file)).crop((x, y, x + width, y + height))
            assert numpy.array_equal(ofpipe.decode_image(file, window, backend=backend), cut)
            expected = numpy.asarray(cut.resize((224, 224), Image.Resampling.BILINEAR))
            assert abs(pixels.permute(1, 2, 0).int().numpy() - expected).max() <= 2
            assert label == dataset[number]["class/label"][0]
    assert loader.stats.images == 16
records = ofpipe.nn.OFRecordReader("data", 4, part_name_suffix_length=5)()
images, _, _ = ofpipe.nn.image.Resize((32, 32))(
    ofpipe.nn.OFRecordImageDecoderRandomCrop("encoded")(records)
)
assert ofpipe.ops.crop_and_resize(
    images, torch.tensor([[0.0, 0, 1, 1]]), torch.tensor([1]), (32, 32)
).equal(images[1:2].float())
print(
    "Python",
    sys.version.split()[0],
    "torch",
    torch.__version__,
    "NumPy",
    numpy.__version__,
    "Pillow",
    PIL.__version__,
    "on",
    sys.argv[1],
)
