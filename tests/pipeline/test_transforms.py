"""A Python transform has random numbers of its own, which follow from the plan."""

import pytest
import torch
from support import assert_same_batches
from torch.nn import functional
from torchvision import transforms
from torchvision.transforms import v2

from ofpipe import ImageLoader, View

DRAWS = {
    "rand": lambda: torch.rand(3),
    "randn": lambda: torch.randn(3, dtype=torch.float64, device="cpu"),
    "randint": lambda: torch.randint(999, (3,)),
    "randperm": lambda: torch.randperm(99),
    "normal": lambda: torch.normal(0.0, 1.0, (3,)),
    "bernoulli": lambda: torch.bernoulli(torch.full((64,), 0.5)),
    "multinomial": lambda: torch.ones(99).multinomial(5),
    "poisson": lambda: torch.poisson(torch.full((9,), 50.0)),
    "uniform_": lambda: torch.empty(3).uniform_(),
    "random_": lambda: torch.empty(3).random_(0, 999),
    "exponential_": lambda: torch.empty(3).exponential_(),
    "rand_like": lambda: torch.rand_like(torch.empty(3)),
    "randn_like": lambda: torch.randn_like(torch.empty(3, dtype=torch.uint8), dtype=torch.float32),
    "randint_like": lambda: torch.randint_like(torch.empty(3), 5, high=999),
    "dropout": lambda: functional.dropout(torch.ones(64), 0.5),
    "Dropout2d": lambda: torch.nn.Dropout2d(0.5)(torch.ones(1, 64, 2, 2)),
    "init": lambda: torch.nn.init.normal_(torch.empty(3)),
    "Beta": lambda: torch.distributions.Beta(0.8, 0.8).sample((3,)),
    "Gamma": lambda: torch.distributions.Gamma(2.0, 1.0).sample((3,)),
    "Normal": lambda: torch.distributions.Normal(0.0, 1.0).rsample((3,)),
    "Categorical": lambda: torch.distributions.Categorical(torch.ones(99)).sample((5,)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_call_draws_its_own_numbers_and_none_from_the_model(data, name):
    def drawn(seed):
        found = []

        def transform(image):
            found.append(tuple(DRAWS[name]().flatten().tolist()))
            return image

        views = [View(4, count=2, transform=transform), View(4, transform=transform)]
        loader = ImageLoader(data, 3, views=views, subset=[0] * 6, seed=seed)
        list(loader), list(loader)
        return set(found)

    before = torch.get_rng_state()
    first = drawn(1)
    assert len(first) == 36 and first == drawn(1) and first.isdisjoint(drawn(2))
    assert torch.get_rng_state().equal(before)


def test_the_functions_that_are_remade_keep_their_meaning(data):
    def check(image):
        assert torch.rand_like(image, dtype=torch.float64).dtype == torch.float64
        bits = torch.randint_like(image, 2)
        assert (bits.shape, bits.dtype, bits.unique().tolist()) == (
            image.shape,
            image.dtype,
            [0, 1],
        )
        dropped = functional.dropout(torch.ones(4000), 0.75)
        assert dropped.unique().tolist() == [0, 4] and 0.8 < dropped.mean() < 1.2
        assert functional.dropout(ones := torch.ones(9), 0.5, training=False).equal(ones)
        assert functional.dropout2d(torch.ones(2, 50, 3, 3)).std((2, 3)).max() == 0
        own = [torch.rand(2, generator=torch.Generator().manual_seed(1)) for _ in range(2)]
        assert own[0].equal(own[1])
        return image

    assert len(list(ImageLoader(data, 45, 8, transform=check, seed=0))) == 1


@pytest.mark.parametrize(
    "transform",
    [
        v2.Compose([v2.RandAugment(), v2.ColorJitter(0.4, 0.4), v2.RandomErasing(value="random")]),
        v2.RandomChoice([v2.TrivialAugmentWide(), v2.GaussianBlur(3), v2.AugMix()]),
        transforms.Compose([transforms.AutoAugment(), transforms.RandomAffine(20)]),
    ],
    ids=["v2", "a choice", "v1"],
)
def test_torchvision_repeats_on_any_threads_and_after_a_resume(data, transform):
    def loader(batch_size, **options):
        return ImageLoader(data, batch_size, 16, seed=1, transform=transform, **options)

    first, restored = loader(9, num_threads=1), loader(4, num_threads=3, prefetch=3)
    next(batches := iter(first))
    restored.load_state_dict(first.state_dict())
    assert_same_batches(
        *([torch.cat(item) for item in zip(*b, strict=True)] for b in (batches, restored))
    )


def seeded_twice(draw):
    seed = int(torch.randint(1 << 30, ()))
    torch.manual_seed(seed)
    torch.cuda.manual_seed_all(seed + 1)
    first = draw()
    torch.random.manual_seed(seed=seed)
    assert torch.initial_seed() == seed
    return first, draw()


def rewound(draw):
    state = torch.get_rng_state()
    first = draw()
    torch.set_rng_state(state)
    return first, draw()


def forked(draw):
    with torch.random.fork_rng(devices=[]):
        first = draw()
    return first, draw()


@pytest.mark.parametrize("twice", [seeded_twice, rewound, forked])
def test_a_function_can_repeat_its_draws_and_does_not_reseed_the_program(data, twice):
    def transform(image):
        return torch.stack([*twice(lambda: torch.randint_like(image[0], 256)), image[0]])

    torch.manual_seed(5)
    before = torch.get_rng_state()
    ((images, _),) = ImageLoader(data, 45, 8, seed=1, dtype=torch.uint8, transform=transform)
    assert images[:, 0].equal(images[:, 1]) and len(images[:, 0].unique(dim=0)) == 45
    assert torch.get_rng_state().equal(before) and torch.initial_seed() == 5
    assert torch.manual_seed(6) is torch.default_generator


def test_a_draw_on_another_device_after_a_reseed_is_refused(data):
    def transform(image):
        seeded_twice(lambda: torch.rand(3, device="meta"))
        return image

    with pytest.raises(RuntimeError, match="manual_seed does not reach.*`generator`"):
        list(ImageLoader(data, 45, 8, transform=transform))


def test_stop_iteration_in_a_transform_is_an_error_and_not_the_end(data):
    schedule = iter(range(20))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(ImageLoader(data, 5, 8, transform=lambda image: (next(schedule), image)[1]))
