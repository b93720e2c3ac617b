import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

from cortexrun import InputError
from cortexrun_vision_cnnex import PaperCNN, add_laterals, corrupt, fine_tune, load_laterals
from cortexrun_vision_cnnex.laterals.batches import accuracy, outputs
from cortexrun_vision_cnnex.laterals.hebbian import Modulation
from cortexrun_vision_cnnex.noise import KINDS
from cortexrun_vision_cnnex.robustness import strengths

RULES = pytest.mark.parametrize("rule", ["context", "paper"])


class Residual(nn.Module):
    """Batch norm, a ReLU that is in place and used twice, a skip, and a `view`."""

    def __init__(self):
        super().__init__()
        self.layer1 = nn.Sequential(nn.Conv2d(3, 6, 3, stride=2), nn.BatchNorm2d(6), nn.ReLU())
        self.conv, self.relu, self.spare = nn.Conv2d(6, 6, 3, padding=1), nn.ReLU(True), nn.ReLU()
        self.head = nn.Linear(6 * 25, 4)

    def forward(self, x):
        x = self.layer1(x)
        return self.head(self.relu(x + self.relu(self.conv(x))).view(len(x), -1))


@pytest.fixture
def net():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Residual()


@pytest.fixture
def images(uniform):
    return uniform(80, 3, 12, 12)


@pytest.fixture(scope="module")
def untuned(trained, digits):
    return add_laterals(
        trained, digits.train.images[:512], validation=digits.validation.images[:256]
    )


@RULES
def test_the_user_s_network_is_untouched_and_strength_zero_changes_nothing(net, images, rule):
    state, pixels, random = copy.deepcopy(net.state_dict()), images.clone(), torch.get_rng_state()
    model = add_laterals(net, images, layers=["layer1"], rule=rule, strength=0)
    assert net.training
    assert not any(module._forward_hooks for module in net.modules())
    assert all(torch.equal(x, state[name]) for name, x in net.state_dict().items())
    assert torch.equal(images, pixels)
    assert torch.equal(random, torch.get_rng_state())
    assert torch.equal(model(5 * images), net.eval()(5 * images))


@RULES
def test_a_loader_and_an_array_give_the_model_that_a_tensor_gives(net, images, rule):
    loader = DataLoader(TensorDataset(images, torch.zeros(80)), batch_size=7)
    first, *others = (
        add_laterals(net, source, rule=rule, strength=0.1)(3 * images)
        for source in (images, loader, iter(loader), images.double().numpy())
    )
    effect = (first - net.eval()(3 * images)).norm()
    assert all((first - other).norm() < 1e-3 * effect for other in others)


@RULES
def test_gradients_pass_through_the_laterals(net, images, rule):
    model = add_laterals(net.double(), images, ["layer1"], rule=rule, strength=0.5)
    surprising = (3 * images[:1]).double().requires_grad_()
    assert not torch.allclose(model(surprising), net.eval()(surprising))
    assert torch.autograd.gradcheck(model, surprising, fast_mode=True)


@RULES
def test_a_saved_model_loads_into_a_fresh_network(net, images, rule, tmp_path):
    layers = ["conv", "layer1"] if rule == "context" else None
    model = add_laterals(net, images, layers, rule=rule, strength=0.3)
    model.save(tmp_path / "model.safetensors")
    loaded = load_laterals(Residual(), tmp_path / "model.safetensors")
    assert torch.equal(loaded(3 * images), model(3 * images))
    assert loaded.chosen == model.chosen
    with pytest.raises(InputError, match="another architecture"):
        load_laterals(nn.Sequential(nn.ReLU()), tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"missing\.safetensors"):
        load_laterals(net, tmp_path / "missing.safetensors")


def test_a_copy_has_laterals_of_its_own(net, images):
    model = add_laterals(net, images, rule="paper", strength=0.5)
    twin, before = copy.deepcopy(model), model(images)
    twin.laterals[0].strength.zero_()
    assert torch.equal(model(images), before)
    assert torch.equal(twin(images), net.eval()(images))


def test_constant_images_and_dead_channels_give_finite_outputs(net, images):
    net.layer1[1].bias.data[0] = -100
    for source in (images, torch.zeros(4, 3, 12, 12)):
        assert add_laterals(net, source, ["layer1.0", "layer1"])(images).isfinite().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": ["layer9"]}, "no layer 'layer9'.*layer1.0"),
        ({"layers": ["relu"]}, "more than once"),
        ({"layers": ["spare"]}, "never run"),
        ({"layers": ["head"]}, "not maps"),
        ({"layers": ["conv"], "rule": "paper"}, "negative"),
        ({"rule": "hebb"}, "context or paper"),
        ({"size": 4}, "odd"),
        ({"strength": float("nan")}, "0 to 1"),
        ({"images": torch.zeros(3, 12, 12)}, "batches of"),
        ({"images": torch.zeros(0, 3, 12, 12)}, "no images"),
        ({"images": torch.full((2, 3, 12, 12), torch.nan)}, "NaN"),
        ({"net": nn.Sequential(nn.Conv2d(3, 2000, 1)), "size": 3}, "4,608 units"),
        ({"net": nn.Sequential(nn.Conv2d(3, 3000, 1), nn.ReLU()), "rule": "paper"}, "weights"),
        ({"images": torch.zeros(4, 12, 12, 3)}, r"shape \(12, 12, 3\)"),
    ],
)
def test_bad_input_is_explained(net, images, settings, message):
    with pytest.raises(InputError, match=message):
        add_laterals(**{"net": net, "images": images} | settings)


def test_the_paper_s_rule_gains_under_noise(trained, digits):
    weights = strengths.learn_weights(trained, digits.train.images[:1024])
    laterals = {name: Modulation(weight) for name, weight in weights.items()}
    images, labels = digits.noisy_validation, digits.validation.labels
    model = strengths.with_best_strengths(trained, laterals, images, labels)
    noisy, answers = digits.noisy(("spn", 0.5)), digits.test.labels
    assert accuracy(model, noisy, answers) > accuracy(trained, noisy, answers) + 5


def test_without_labels_clean_images_cost_nothing_and_noisy_ones_gain(trained, untuned, digits):
    clean, noisy, labels = digits.test.images, digits.noisy(("spn", 0.5)), digits.test.labels
    unchanged = (outputs(untuned, clean) == outputs(trained, clean)).all(dim=1)
    assert unchanged.float().mean() > 0.95
    assert accuracy(untuned, clean, labels) > accuracy(trained, clean, labels) - 0.5
    assert accuracy(untuned, noisy, labels) > accuracy(trained, noisy, labels) + 10


@pytest.mark.parametrize("kind", KINDS)
def test_the_defaults_do_no_harm_under_any_noise(trained, untuned, digits, kind):
    split = digits.test[:512]
    for level in (0.5, 1, 2) if kind == "blur" else (0.02, 0.05, 0.1, 0.2, 0.4, 0.7):
        noisy = corrupt(split.images, kind, level)
        plain, ours = (outputs(x, noisy).argmax(dim=1) == split.labels for x in (trained, untuned))
        lost, won = int((plain & ~ours).sum()), int((ours & ~plain).sum())
        assert lost - won <= 2.5 * (lost + won) ** 0.5, level  # McNemar's test


def test_tuning_gains_more_and_leaves_the_laterals_and_first_layer(untuned, digits):
    tuned = fine_tune(untuned, digits.train.images, digits.train.labels, epochs=2)
    noisy, labels = digits.noisy(("spn", 0.5)), digits.test.labels
    assert accuracy(tuned, noisy, labels) > accuracy(untuned, noisy, labels) + 3
    before = untuned.state_dict()
    changed = {k.split(".")[1] for k, x in tuned.state_dict().items() if not x.equal(before[k])}
    assert changed == {"conv2", "fc1", "fc2"}
    assert not tuned.engaged


class Subclassed(PaperCNN):
    """Tuned by autograd, as any network but the paper's own is."""


@pytest.mark.parametrize(("count", "wrong"), [(256, False), (30, False), (64, True)])
def test_the_paper_s_network_is_tuned_as_any_other_is(untuned, digits, tmp_path, count, wrong):
    split, model, rate = digits.train[:count], copy.deepcopy(untuned), 0.002
    labels, epochs = ((split.labels + 1) % 10, 1) if wrong else (split.labels, 2)
    model.net.fc2.weight.data *= 5 if wrong else 1
    model.save(tmp_path / "model.safetensors")
    other = load_laterals(Subclassed((1, 28, 28), 10), tmp_path / "model.safetensors")
    fast, slow, start = (
        parameters_to_vector(
            fine_tune(x, split.images, labels, epochs=n, learning_rate=rate).parameters()
        )
        for x, n in ((model, epochs), (other, epochs), (model, 0))
    )
    assert (fast - slow).norm() <= 1e-2 * (slow - start).norm()
    if wrong:  # one step, down a gradient that is clipped to a length of 10
        assert (fast - start).norm().item() == pytest.approx(10 * rate, rel=0.01)


def test_tuning_leaves_frozen_weights_of_the_paper_s_network(untuned, digits):
    model = copy.deepcopy(untuned)
    model.net.fc1.requires_grad_(False)
    tuned = fine_tune(model, digits.train.images[:64], digits.train.labels[:64], epochs=1)
    assert tuned.fc1.weight.equal(model.fc1.weight)
    assert not tuned.fc2.weight.equal(model.fc2.weight)


def test_tuning_any_network_keeps_its_batch_statistics(net, images):
    model, labels = add_laterals(net, images, strength=1), torch.arange(80) % 4
    tuned = fine_tune(model, images, labels, epochs=1)
    assert torch.equal(tuned.net.layer1[1].running_mean, net.layer1[1].running_mean)
    assert torch.equal(tuned.net.layer1[0].weight, net.layer1[0].weight)
    assert not torch.equal(tuned.net.head.weight, net.head.weight)


def test_bad_input_to_tuning_is_explained(net, images):
    model, labels = add_laterals(net, images, strength=1), torch.arange(80) % 4
    for arguments, message in [
        ((model, images, labels + 1), "0 to 3"),
        ((net, images, labels), "what add_laterals returns"),
        ((model, DataLoader(images), labels), "a tensor or an array"),
        ((model, images / 0, labels), "NaN or infinity"),
    ]:
        with pytest.raises(InputError, match=message):
            fine_tune(*arguments)
