"""ImageDataset in the place of torchvision's ImageFolder."""

import pickle

import pytest
from support import assert_same_batches, pillow_image, write_images
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import ofpipe


@pytest.fixture(scope="module")
def converted(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("converted")
    for i, file in enumerate(images[:14]):
        (folder / "photos" / "abc"[i % 3]).mkdir(parents=True, exist_ok=True)
        (folder / "photos" / "abc"[i % 3] / f"{i}.jpg").write_bytes(file)
    ofpipe.convert(folder / "photos", folder / "data")
    return folder


def test_image_dataset_replaces_image_folder(converted, backend):
    steps = transforms.Compose([transforms.Resize((20, 24)), transforms.ToTensor()]), lambda y: -y
    theirs = datasets.ImageFolder(converted / "photos", *steps)
    ours = ofpipe.ImageDataset(converted / "data", *steps, backend=backend)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    named = [(str(converted / "photos" / name), label) for name, label in ours.imgs]
    order = [named.index(sample) for sample in theirs.samples]
    assert [ours.targets[i] for i in order] == theirs.targets
    loader = DataLoader(ours, 5, sampler=order, num_workers=1, multiprocessing_context="fork")
    assert_same_batches(list(loader), list(DataLoader(theirs, 5)))


def test_image_dataset_with_tensors_and_bad_data(tmp_path, images):
    folder = write_images(tmp_path, [images[0][:900], images[1]], index=False)
    dataset = pickle.loads(pickle.dumps(ofpipe.ImageDataset(folder, as_tensor=True)))
    assert dataset[-1][0].equal(transforms.PILToTensor()(pillow_image(images[1])))
    with pytest.raises(ofpipe.DataError, match="record 0, photo0.jpg: truncated"):
        dataset[0]
    with pytest.raises(ofpipe.DataError, match="'filename' must hold one integer"):
        ofpipe.ImageDataset(folder, label_key="filename")[1]
    with pytest.raises(IndexError, match="no image 2"):
        dataset[2]
