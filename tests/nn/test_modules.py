"""The data modules as torch modules: state, copies, hooks, devices and OneFlow's extra members."""

import copy
import io
import pickle

import pytest
import torch
from support import ONEFLOW, assert_same_batches

import ofpipe
from ofpipe import nn


class Pipeline(torch.nn.Module):
    def __init__(self, data, seed=None, **options):
        super().__init__()
        self.reader = nn.OFRecordReader(data, 6, 3, "part-", 5, True, 8, True, seed)
        self.labels = nn.OFRecordRawDecoder("class/label", (), torch.int32)
        self.decoder = nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", 10, seed, **options)
        self.resize = nn.image.Resize((24, 16))
        self.coin = nn.CoinFlip(6, seed)
        self.normalize = nn.CropMirrorNormalize("RGB", mean=[120.0], std=[60.0])

    def forward(self):
        records = self.reader()
        images = self.resize(self.decoder(records))[0]
        return self.normalize(images, self.coin()), self.labels(records)


def take(module, count=10):
    return [module() for _ in range(count)]


@pytest.fixture(scope="module")
def records(data):
    return nn.OFRecordReader(data, 8, part_name_suffix_length=5)()


@pytest.mark.parametrize("steps", [0, 1, 17])
@pytest.mark.parametrize("seed", [None, 3])
def test_a_restored_model_gives_the_very_next_batches(data, steps, seed):
    first = torch.nn.Sequential(Pipeline(data, seed), torch.nn.Linear(2, 2))
    take(first[0], steps)
    file = io.BytesIO()
    torch.save(first.half().state_dict(), file)
    file.seek(0)
    second = torch.nn.Sequential(Pipeline(data, 99), torch.nn.Linear(2, 2)).half()
    take(second[0], 2)
    second.load_state_dict(torch.load(file, weights_only=True))
    assert_same_batches(take(second[0]), take(first[0]))


def test_a_state_of_format_1_still_means_the_same(data):
    """These numbers may never change: users' checkpoints hold ones like them."""
    pipeline = Pipeline(data)
    state = {
        "reader._extra_state": [1, 11, 0, 600, 8, 1, 0, 0],
        "decoder._extra_state": [1, 12, 1, 600],
        "coin._extra_state": [1, 13, 0, 600],
    }
    pipeline.load_state_dict({key: torch.tensor(numbers) for key, numbers in state.items()})
    labels = pipeline()[1].tolist()
    assert labels == [1087, 1093, 1012, 1003, 1018, 1015]
    assert pipeline.decoder.last_windows[0].tolist() == [6, 13, 52, 68]
    assert pipeline.coin().tolist() == [0, 1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (torch.tensor([2, 1, 0, 0, 5]), "format version 2: upgrade"),
        (torch.tensor([1, 1, 0, 0]).half(), "1-D int64"),
        (torch.tensor([1, 1, 0, -4]), "damaged"),
        (torch.tensor([1, 1, 0, 0, 8, 1, 0, 0]), "another kind of module"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        nn.CoinFlip().load_state_dict({"_extra_state": state})


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))]
)
def test_a_copy_goes_on_from_the_same_place_by_itself(data, clone):
    pipeline = Pipeline(data)
    take(pipeline, 3)
    assert_same_batches(take(clone(pipeline)), take(pipeline))


def test_seeds(data):
    def images(seed, **options):
        return Pipeline(data, seed, **options)()[0]

    assert images(0).equal(images(0, backend="pillow", num_threads=3))
    assert not images(0).equal(images(1))
    assert not images(None).equal(images(None))
    assert nn.CoinFlip(64, -1)().equal(nn.CoinFlip(64, -1)())
    repeats = []
    for _ in range(2):
        torch.manual_seed(5)
        repeats.append(images(None))
    assert repeats[0].equal(repeats[1])


def test_hooks_fire(records):
    decoder, seen = nn.OFRecordImageDecoderRandomCrop("encoded"), []
    decoder.register_forward_pre_hook(lambda _, args: args[0][:3])
    decoder.register_forward_hook(lambda _, args, crops: seen.append(len(crops)))
    decoder.register_state_dict_pre_hook(lambda *_: seen.append("saving"))
    decoder.register_state_dict_post_hook(lambda *_: seen.append("saved"))
    decoder.register_load_state_dict_pre_hook(lambda *_: seen.append("loading"))
    decoder.register_load_state_dict_post_hook(lambda *_: seen.append("loaded"))
    decoder.eval().apply(lambda module: module(records)).train()
    decoder.load_state_dict(decoder.state_dict())
    assert seen == [3, "saving", "saved", "loading", "loaded"]


def test_moving_a_model_chooses_the_device_of_the_output(data):
    pipeline = Pipeline(data, 1)
    for output in pipeline.to("meta").half()():
        assert output.is_meta
    assert_same_batches([pipeline.cpu()()], take(Pipeline(data, 1), 2)[1:])


@pytest.mark.gpu
def test_a_model_on_a_gpu_gives_what_it_gives_on_the_cpu(data):
    images, labels = Pipeline(data, 1, backend="native").cuda()()
    assert images.is_cuda
    assert labels.is_cuda
    assert_same_batches((images.cpu(), labels.cpu()), Pipeline(data, 1)())


def test_a_compiled_model_runs_its_data_modules_as_they_are(data):
    compiled = torch.compile(Pipeline(data, 1), backend="eager")
    assert_same_batches(take(compiled, 3), take(Pipeline(data, 1), 3))


def test_the_members_that_torch_lacks():
    module = nn.OFRecordImageDecoderRandomCrop("encoded")
    assert module.to_global("any", "thing") is module.to_local() is module
    with pytest.raises(RuntimeError, match="to_global"):
        module.to_consistent()
    assert repr(module) == "OFRecordImageDecoderRandomCrop()"
    module.child = torch.nn.Conv2d(3, 4, 3)
    assert module._shallow_repr() == "OFRecordImageDecoderRandomCrop()" != repr(module)
    assert module.to_memory_format(torch.channels_last) is None
    assert module.child.weight.is_contiguous()
    assert module.to(torch.channels_last) is module
    assert module.child.weight.is_contiguous(memory_format=torch.channels_last)
    assert module.cpg is module.make_contiguous_params_group() is None
    assert len(module.cpg) == 0
    with pytest.warns(UserWarning, match="cpg"):
        assert module.cpu().cpg is None
    assert isinstance(torch.ones(1), module._grad_t.__args__[1])
    assert (module.seed, module.has_seed, module.random_area) == (-1, False, [0.08, 1.0])


@pytest.mark.parametrize("argument", ["placement", "sbp"])
def test_global_tensors_are_answered_with_what_to_do(argument):
    for make in nn.CoinFlip, lambda **given: nn.OfrecordReader(ONEFLOW / "ids", **given):
        with pytest.raises(ValueError, match="one process per device"):
            make(**{argument: object()})


@pytest.mark.parametrize(
    "older", [{"resize_shorter": 9}, {"resize_x": 9, "resize_y": 8}, {"interp_type": "NN"}]
)
def test_an_older_argument_must_not_contradict_a_newer_one(older):
    with pytest.raises(ValueError, match=f"{next(iter(older))}.*drop one"):
        nn.image.Resize((8, 8), interpolation_type="area", **older)


def test_idle_modules_hold_two_spare_batches(data):
    def take_six():
        batches = [decoder(reader()) for _ in range(6)]
        return batches, [resize(images) for images in batches]

    reader = nn.OFRecordReader(data, 45, 3, "part-", 5, num_threads=1)
    decoder, resize = nn.OFRecordImageDecoder("encoded", num_threads=1), nn.image.Resize((96, 96))
    take_six()
    for pool in decoder._shared_runtime().buffers, resize._buffer_pool():
        assert len(pool._free) == 2


def test_a_name_only_warns():
    with pytest.warns(UserWarning, match="`name` has no effect"):
        nn.OfrecordRawDecoder("id", (), torch.int32, name="ids")


def test_batches_pickle_as_plain_values(records):
    files = nn.OFRecordBytesDecoder("encoded")(records)
    assert records.shape == files.shape == (8,)
    assert files[2:4].numpy()[0].tobytes() == records[2]["encoded"][0]
    copied_records, copied_files = pickle.loads(pickle.dumps((records, files)))
    expected = nn.OFRecordImageDecoder("encoded")(records)
    assert_same_batches(nn.OFRecordImageDecoder("encoded")(copied_records), expected)
    assert_same_batches(nn.image.decode()(copied_files), expected)


def test_a_bad_image_costs_only_its_batch(tmp_path, images):
    with ofpipe.OFRecordWriter(tmp_path) as writer:
        for i, file in enumerate([images[0], images[1][:900], images[2], images[3]]):
            writer.write({"encoded": file, "filename": f"{i}.jpg"})
    reader = nn.OFRecordReader(tmp_path, 2, part_name_suffix_length=5)
    decoder = nn.OFRecordImageDecoderRandomCrop("encoded")
    with pytest.raises(ofpipe.DataError, match="part-00000, record 1, 1.jpg: truncated"):
        decoder(reader())
    assert len(decoder(reader())) == 2
