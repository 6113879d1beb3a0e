"""Deferring holds only inside the loader, and changes nothing that a dataset can see."""

import inspect
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps, ImagePalette
from support import encode, jpeg, pillow_image, texture
from support.loaders import Made, assert_as_torch, assert_same, evaluation, is_plain
from torch.utils import data as torchs
from torchvision.transforms import functional as f

import ofpipe
from ofpipe._deferred import notes, tensors
from ofpipe._plan.programs import OperationKind

FILES = [jpeg(60, 40, seed) for seed in range(4)]


def test_pillow_is_as_it_was_between_batches():
    def functions():
        return dict(vars(Image.Image)), ImageOps.equalize.__code__, f.to_tensor.__code__

    before = functions()
    for (was_plain,) in ofpipe.DataLoader(Made(FILES, lambda d: is_plain(pillow_image(d)))):
        assert not was_plain
        assert is_plain(pillow_image(FILES[0]))
        assert functions() == before


def test_other_threads_have_plain_pillow_while_a_batch_is_made():
    def in_another_thread(data):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: is_plain(pillow_image(data))).result()

    assert all(ofpipe.DataLoader(Made(FILES, in_another_thread)))


def test_another_thread_can_use_a_deferred_image(workers):
    def in_other_threads(data):
        image = pillow_image(data)
        tensor = f.to_tensor(image)
        with ThreadPoolExecutor(2) as pool:
            return pool.submit(f.to_tensor, image).result(), pool.submit(tensor.sum).result()

    assert_as_torch(Made(FILES, in_other_threads), num_workers=workers)


def test_two_loaders_in_two_threads():
    def meeting(data):
        image = pillow_image(data).resize((9, 9))
        both.wait(60)
        return f.to_tensor(image)

    both, loaders = threading.Barrier(2), [ofpipe.DataLoader(Made(FILES, meeting)) for _ in "ab"]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(list, loaders))
    both = threading.Barrier(1)
    assert_same(results, [list(torchs.DataLoader(Made(FILES, meeting)))] * 2)
    assert [loader.stats.fast_images for loader in loaders] == [4, 4]


def test_a_loader_within_a_dataset(workers):
    def inner_batch(data):
        (inner,) = ofpipe.DataLoader(Made(FILES, lambda d: f.to_tensor(pillow_image(d))), 4)
        return inner + f.to_tensor(pillow_image(data))

    assert_as_torch(Made(FILES, inner_batch), 2, num_workers=workers)


def test_what_a_dataset_keeps_is_plain_and_made_once():
    def cached(number):
        if number not in kept:
            image = pillow_image(FILES[number])
            kept[number] = image, f.to_tensor(image)
        return f.to_tensor(kept[number][0].resize((8, 8)))

    kept, loader = {}, ofpipe.DataLoader(Made(range(4), cached), 2)
    assert_same(list(loader), list(loader))
    assert loader.stats.images == 4
    for number, (image, tensor) in kept.items():
        assert is_plain(image)
        assert_same((image, tensor), (plain := pillow_image(FILES[number]), f.to_tensor(plain)))


def test_a_stream_may_hold_images_for_later_batches(workers):
    class Shuffled(torchs.IterableDataset):
        def __iter__(self):
            held = [f.to_tensor(pillow_image(data)) for data in FILES * 3]
            return (held[number] for number in torch.randperm(12))

    assert_as_torch(Shuffled(), 2, epochs=2, num_workers=workers)


def test_the_bytes_of_a_file_are_taken_before_it_changes(workers, tmp_path):
    def reusing(data):
        file = io.BytesIO(data)
        image = Image.open(file).convert("RGB")
        file.seek(0)
        file.write(bytes(len(data)))
        return f.to_tensor(image)

    assert_as_torch(Made(FILES, reusing), num_workers=workers)


def test_compiled_code_that_asks_for_memory_is_told_what_to_do():
    def exported(data):
        return torch.from_dlpack(torch.utils.dlpack.to_dlpack(f.to_tensor(pillow_image(data))))

    try:  # an older torch exports a view, and taking that makes the values
        assert_as_torch(Made(FILES, exported))
    except RuntimeError as error:
        assert "pass it tensor.detach()" in str(error)


def test_a_tensor_that_compiled_code_holds_too_can_be_used():
    def held(data):
        tensor = f.to_tensor(pillow_image(data))
        holder = torch._C.ScriptList([tensor])
        return tensor.mean(), len(holder)

    assert_as_torch(Made(FILES, held))


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("as_tensor", [False, True])
def test_an_image_dataset_defers_its_plain_files(tmp_path, workers, upright, as_tensor):
    (tmp_path / "class").mkdir(), (tmp_path / "other").mkdir()
    (tmp_path / "other/0.png").write_bytes(encode(texture(50, 30), "PNG"))
    (tmp_path / "other/1.png").write_bytes(encode(texture(50, 30).convert("RGBA"), "PNG"))
    (tmp_path / "other/3.bmp").write_bytes(encode(texture(50, 30), "BMP"))
    (tmp_path / "other/2.png").write_bytes(encode(texture(50, 30).convert("P"), "PNG"))
    for number in range(1, 9):
        (exif := Image.Exif())[274] = number
        kind = "gray" if number == 6 else "4:2:0"
        (tmp_path / f"class/{number}.jpg").write_bytes(jpeg(50, 30, number, kind, exif=exif))
    options = {"as_tensor": as_tensor, "apply_exif_orientation": upright}
    dataset = ofpipe.ImageDataset(tmp_path, None if as_tensor else evaluation(), **options)
    stats = assert_as_torch(dataset, num_workers=workers, collate_fn=list).stats
    assert (stats.images, stats.fast_images) == (12, 11)


def test_the_class_of_a_deferred_tensor_passes_for_the_plain_one(workers):
    def about_its_class(data):
        kind = type(f.to_tensor(pillow_image(data)))
        plain = torch.zeros(1)
        answers = isinstance(plain, kind), issubclass(type(plain), kind), kind in {type(plain)}
        return *answers, repr(kind), pickle.loads(pickle.dumps(kind)) is type(plain)

    assert_as_torch(Made(FILES, about_its_class), num_workers=workers)


def test_a_patched_function_keeps_its_signature():
    assert_as_torch(Made(FILES, lambda _: str(inspect.signature(f.normalize))))


def test_an_image_with_a_palette_of_its_own_is_left_to_pillow():
    def with_palette(data):
        image = pillow_image(data).convert("L").resize((20, 20))
        image.palette = ImagePalette.ImagePalette("RGB", bytes(range(255, -1, -1)) * 3)
        image.palette.dirty = 1
        return np.array(image.convert("RGB").resize((9, 9)))

    assert_as_torch(Made(FILES, with_palette))


def test_several_threads_may_make_one_tensor(workers):
    def by_channel(data):
        tensor = f.to_tensor(pillow_image(data).resize((900, 900)))
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda channel: tensor[channel].amax(), range(3)))

    assert_as_torch(Made(FILES * 3, by_channel), num_workers=workers)


def test_a_tensor_that_torch_holds_elsewhere_arrives_plain(workers):
    def with_an_alias(data):
        tensor = f.to_tensor(pillow_image(data))
        return tensor, torch.FloatTensor(tensor), type(tensor)([1.0])

    assert_as_torch(Made(FILES, with_an_alias), None, num_workers=workers)


def test_a_refused_crop_leaves_the_file_unread():
    def drafted(data):
        image = Image.open(io.BytesIO(data))
        with pytest.raises(ValueError, match="is less than"):
            image.crop((5, 0, 2, 9))
        image.draft("RGB", (8, 8))
        return image.size

    assert_as_torch(Made(FILES, drafted))


def test_each_frame_of_a_file_has_its_own_pixels():
    def frames(data):
        image = Image.open(io.BytesIO(data))
        first = image.convert("RGB")
        image.seek(1)
        return f.to_tensor(first), f.to_tensor(image.convert("RGB"))

    first, second = map(pillow_image, FILES[:2])
    first.save(file := io.BytesIO(), "MPO", save_all=True, append_images=[second])
    assert_as_torch(Made([file.getvalue()] * 2, frames))


def test_the_default_dtype_may_change():
    dataset = Made(FILES, lambda data: f.pil_to_tensor(pillow_image(data)) / 255)
    assert_as_torch(dataset)
    torch.set_default_dtype(torch.float64)
    try:
        assert_as_torch(dataset)
    finally:
        torch.set_default_dtype(torch.float32)


def test_tiles_of_an_augmented_image_share_its_pixels(monkeypatch):
    def tiles(data):
        image = f.adjust_contrast(pillow_image(data).resize((32, 32)), 1.5).rotate(9)
        return [f.to_tensor(image.copy().crop((x, 0, x + 4, 9))) for x in range(0, 32, 4)]

    def counting(jobs):
        warps.extend(
            call for _, calls, *_ in jobs for call in calls if call[0] == OperationKind.WARP
        )
        render(jobs)

    assert assert_as_torch(Made(FILES, tiles)).stats.fast_images == 4
    warps, render = [], notes.render
    for module in notes, tensors:
        monkeypatch.setattr(module, "render", counting)
    list(ofpipe.DataLoader(Made(FILES[:1], tiles)))
    assert len(warps) == 2


def test_a_tensor_that_is_made_in_inference_mode_can_change_after_it(workers):
    def scored(data):
        tensor = f.to_tensor(pillow_image(data))
        with torch.inference_mode():
            score = float(tensor.sum())
        tensor[0] += 1
        return tensor, score

    assert_as_torch(Made(FILES, scored), num_workers=workers)
