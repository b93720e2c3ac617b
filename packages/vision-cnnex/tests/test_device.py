"""The paths that a GPU takes. Each test runs on CUDA if there is one, and on a pretend one."""

import copy

import pytest
import torch

import cortexrun
from cortexrun import InputError, LearningError, Reproduction, hardware
from cortexrun.testing import pretend_gpu
from cortexrun_vision_cnnex import add_laterals, corrupt, fine_tune, noise
from cortexrun_vision_cnnex.cnn import training
from cortexrun_vision_cnnex.cnn.stacked_sgd import repeatable
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.laterals.batches import outputs
from cortexrun_vision_cnnex.robustness import stress
from cortexrun_vision_cnnex.robustness.command import VisionCnnex
from cortexrun_vision_cnnex.robustness.network_cache import NetworkCache
from cortexrun_vision_cnnex.settings import Training

CPU = torch.device("cpu")
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=CUDA)])
def device(request):
    with pretend_gpu() if request.param == "pretend" else repeatable():
        yield torch.device("cuda")


@pytest.fixture
def stacks(monkeypatch):
    """The number of networks in each stack that is trained."""
    sizes, train = [], training.train_stack
    monkeypatch.setattr(training, "train_stack", lambda *x: sizes.append(len(x[3])) or train(*x))
    return sizes


def test_a_run_gives_the_cpu_s_scores(device, small_set, monkeypatch):
    monkeypatch.setattr(stress, "PGD_STEPS", 2)
    settings = {"data": small_set, "seeds": 1, "epochs": 8, "learning_rate": 0.1, "stress": True}
    settings |= {"models": ["cnn-noise-trained", "cnnex-tuned"]}
    there, here = (cortexrun.run("vision-cnnex", device=x, **settings) for x in ("auto", "cpu"))
    assert "training" in here.seconds  # neither device is given the other's cache
    found, expected = (x.tables["accuracy"].rows["accuracy"] for x in (there, here))
    assert expected.max() > 50
    assert (found - expected).abs().mean() < 1  # one image is 1.6 points


def test_a_run_needs_no_float64_on_an_apple_gpu(small_set, monkeypatch):
    monkeypatch.setattr(stress, "PGD_STEPS", 1)
    settings = {"seeds": 1, "epochs": 1, "models": ["cnnex-plus-untuned"], "stress": True}
    with pretend_gpu("mps"):
        monkeypatch.setattr(hardware, "device", lambda name: torch.device("mps"))
        result = cortexrun.run("vision-cnnex", data=small_set, **settings)
    assert "cnnex-plus-untuned/none/pgd" in result.metrics


def test_reproduce_trains_its_trials_as_one_stack(device, small_set, stacks, tmp_path, monkeypatch):
    monkeypatch.setattr("cortexrun_vision_cnnex.robustness.reproduction.PLUS_MODELS", ())
    monkeypatch.setattr(noise, "median_filter", lambda images, size: images)
    request = Reproduction(tmp_path, quick=True, data={"mnist": [str(small_set)]})
    whole = VisionCnnex.reproduce(request)
    assert stacks == [4]
    assert whole.device == hardware.describe(device)


def test_stacks_fit_the_memory_skip_the_cache_and_outlive_a_divergence(
    device, small_set, stacks, monkeypatch
):
    monkeypatch.setattr(hardware, "stack_size", lambda *_: 3)
    images, settings = sets.load(str(small_set)).to(device), Training(epochs=2)
    wild = Recipe(settings.model_copy(update={"learning_rate": 1e30}), "none", 0)
    recipes = [Recipe(settings, "d", seed) for seed in range(5)]
    recipes.append(Recipe(Training(epochs=1), "d", 0))
    alone = NetworkCache(images).network("cnn", recipes[0], {})
    networks = NetworkCache(images, [("cnn", x) for x in (wild, *recipes)])
    with pytest.raises(LearningError):
        networks.network("cnn", wild, {})
    nets = [networks.network("cnn", recipe, {}) for recipe in recipes]
    assert stacks == [1, 3, 2, 1]
    assert nets[0].fc1.weight.equal(alone.fc1.weight)
    split = images.train.to(CPU)
    expected = training.train(split.images, split.labels, 10, recipes[1])
    assert torch.allclose(nets[1].fc1.weight.cpu(), expected.fc1.weight, atol=1e-5)


def test_a_stack_that_runs_out_of_memory_is_halved(device, small_set, monkeypatch):
    images, sizes, train, room = sets.load(str(small_set)).to(device), [], training.train_stack, 2

    def cramped(*arguments):
        sizes.append(len(arguments[3]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError
        return train(*arguments)

    monkeypatch.setattr(training, "train_stack", cramped)
    *recipes, last = (Recipe(Training(epochs=1), "none", seed) for seed in range(8))
    networks = NetworkCache(images, [("cnn", x) for x in recipes])
    nets = [networks.network("cnn", x, {}) for x in recipes]
    assert sizes == [7, 3, *[1] * 7]
    expected = train(images.train.images, images.train.labels, 10, recipes[-1:])[0]
    assert nets[-1].fc1.weight.cpu().equal(expected.fc1.weight)
    room = 0
    with pytest.raises(InputError, match="--device cpu"):
        networks.network("cnn", last, {})


def test_our_laterals_and_their_tuning_match_the_cpu(device, trained, digits):
    split, noisy = digits.train[:192], digits.noisy(("spn", 0.3))[:64]
    found = []
    for place in (CPU, device):
        net = copy.deepcopy(trained).to(place)
        model = add_laterals(net, split.images, validation=split.images[:128])
        tuned = fine_tune(model, split.images, split.labels, epochs=4, learning_rate=0.002)
        found.append([outputs(x, noisy) for x in (net, model, tuned)])
    (plain, *expected), (_, *there) = found
    assert (there[0] - expected[0]).norm() < 0.01 * (expected[0] - plain).norm()
    assert (there[1] - expected[1]).norm() < 0.01 * (expected[1] - expected[0]).norm()


@pytest.mark.parametrize("kind", noise.KINDS)
def test_a_seed_gives_the_same_noise_on_the_device(device, uniform, kind):
    images = uniform(3, 3, 16, 18)
    noisy = corrupt(images.to(device), kind, 0.6, seed=3)
    assert not noisy.is_cpu
    assert torch.allclose(noisy.cpu(), corrupt(images, kind, 0.6, seed=3), atol=1e-5)
