import copy
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from cortexrun import LearningError
from cortexrun_vision_cnnex.cnn import training
from cortexrun_vision_cnnex.cnn.network import PaperCNN
from cortexrun_vision_cnnex.cnn.stacked_sgd import repeatable
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.robustness import network_cache
from cortexrun_vision_cnnex.robustness.network_cache import NetworkCache
from cortexrun_vision_cnnex.settings import Training

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def plain_training(images, labels, classes, recipe):
    """Return the network before and after training by autograd and SGD, in float64."""
    settings, generator = recipe.training, torch.Generator().manual_seed(recipe.seed)
    start = PaperCNN(images.shape[1:], classes, generator, settings.padding)
    start.set_scaling(images, settings.scaling)
    net = copy.deepcopy(start).double()
    share = 0.5 if recipe.regulariser in ("d", "wd+d") else 0
    decay = 0.005 if "wd" in recipe.regulariser else 0
    groups = [
        {"params": [p for p in net.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in net.parameters() if p.ndim == 1]},
    ]
    optimiser = torch.optim.SGD(groups, lr=settings.learning_rate, momentum=settings.momentum)
    for _ in range(settings.epochs):
        for chosen in torch.randperm(len(images), generator=generator).split(64):
            if len(chosen) < 64 and settings.short_batch == "drop":
                break
            gains = (torch.rand(80, 64, generator=generator) < 1 - share) / (1 - share)
            one, two, three = gains.T[: len(chosen)].split([10, 20, 50], dim=1)
            first = net.first(images[chosen].double() / 255) * one[..., None, None]
            second = net.second(first) * two[..., None, None]
            hidden = net.fc1(functional.max_pool2d(second, 2).flatten(1)).relu() * three
            optimiser.zero_grad()
            functional.cross_entropy(net.fc2(hidden), labels[chosen]).backward()
            optimiser.step()
    return start, net


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)])
@pytest.mark.parametrize(
    ("shape", "classes", "shared", "regularisers"),
    [
        ((1, 28, 28), 10, {}, ["none"]),
        ((3, 20, 20), 10, {"short_batch": "drop"}, ["wd+d", "none"]),
        ((2, 19, 23), 3, {"scaling": "within"}, ["d", "wd", "none", "wd+d"]),
        ((1, 17, 16), 7, {"padding": 2}, ["wd", "d"]),
    ],
)
def test_kernels_alone_and_a_stack_both_match_float64(device, shape, classes, shared, regularisers):
    data = torch.Generator().manual_seed(1)
    images = torch.randint(256, (150, *shape), dtype=torch.uint8, generator=data)  # a short batch
    labels = torch.randint(classes, (150,), generator=data)
    recipes = [
        Recipe(Training(epochs=3, learning_rate=0.01 / i, momentum=0.5 / i, **shared), x, 4 + i)
        for i, x in enumerate(regularisers, start=1)
    ]
    stack = training.train_stack(images.to(device), labels.to(device), classes, recipes)
    for recipe, stacked in zip(recipes, stack, strict=True):
        alone = training.train(images, labels, classes, recipe)
        nets = (*plain_training(images, labels, classes, recipe), alone, stacked)
        # Compare the change, not the weights: a few small steps barely move them. Errors are
        # about 1e-5, but 3e-3 where rounding tips one unit over a ReLU's or a pool's edge.
        for start, exact, *fast in zip(*(net.state_dict().values() for net in nets), strict=True):
            assert all((x - exact).norm() <= 1e-2 * (exact - start).norm() for x in fast)


@pytest.mark.parametrize(("count", "whole", "used"), [(136, 0, 136), (136, 1, 128), (9, 1, 9)])
def test_an_epoch_repeats_no_image(count, whole, used):
    order = training.shuffled(count, torch.Generator(), whole=whole)
    assert len(order) == len(order.unique()) == used


def test_divergence_names_the_flag(digits):
    wild = Training(epochs=1).model_copy(update={"learning_rate": 1e12})
    with pytest.raises(LearningError, match="--learning-rate"):
        NetworkCache(digits).network("cnn", Recipe(wild, "wd", 0), {})


def test_repeatable_holds_float32_and_restores_the_user_s_flags():
    cudnn = torch.backends.cudnn

    def flags():
        return cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark

    with repeatable():  # which undoes this test's own flags
        cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark = "tf32", False, True
        with repeatable():
            assert flags() == ("ieee", True, False)
        assert flags() == ("tf32", False, True)


def test_edited_code_does_not_meet_the_networks_that_it_cached(small_set, monkeypatch):
    images, recipe = sets.load(str(small_set)), Recipe(Training(epochs=1), "none", 0)

    def trains():
        NetworkCache(images).network("cnn", recipe, seconds := {})
        return "training" in seconds

    assert [trains(), trains()] == [True, False]
    monkeypatch.setattr(network_cache, "code_checksum", lambda kind: "edited")
    assert trains()


def test_training_leaves_the_global_generator_alone():
    images, labels = torch.zeros(70, 1, 16, 16, dtype=torch.uint8), torch.arange(70) % 2
    before, recipe = torch.get_rng_state(), Recipe(Training(epochs=1), "d", 0)
    nets = [training.train(images, labels, 2, recipe)]
    nets += training.train_stack(images, labels, 2, [recipe])
    assert torch.equal(before, torch.get_rng_state())
    assert all(p.isfinite().all() for x in nets for p in x.parameters())  # from no spread at all


THREADS = """
import numba, torch
from cortexrun_vision_cnnex.cnn.training import Recipe, train
from cortexrun_vision_cnnex.robustness import strengths
from cortexrun_vision_cnnex.settings import Training

images = torch.randint(256, (500, 3, 19, 23), generator=torch.Generator()).byte()
found = []
for threads in (1, 2):
    torch.set_num_threads(threads)
    net = train(images, torch.arange(500) % 3, 3, Recipe(Training(epochs=1), "wd+d", 0))
    found.append([*net.parameters(), *strengths.learn_weights(net, images[:128]).values()])
    assert torch.get_num_threads() == threads
assert all(a.equal(b) for a, b in zip(*found))
numba.threading_layer()  # which fails if the pool was never used
"""


def test_kernels_on_two_threads_learn_the_very_same_network_and_laterals(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # other tests may be using the cores
    subprocess.run([sys.executable, "-c", THREADS], check=True)


def test_a_network_for_each_thread_gives_the_very_same_networks(digits, monkeypatch):
    recipes = [Recipe(Training(epochs=1), "wd+d", seed) for seed in range(3)]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    networks, timed = NetworkCache(digits, [("cnn", x) for x in recipes]), []
    for recipe in recipes:
        together = networks.network("cnn", recipe, seconds := {})
        alone = training.train(digits.train.images, digits.train.labels, 10, recipe)
        assert together.fc1.weight.equal(alone.fc1.weight)
        timed.append(bool(seconds))
    assert timed == [True, False, True]
