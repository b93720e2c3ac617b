"""Networks as people hold them give their own outputs at a strength of 0, or are refused."""

import copy
import pickle
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

from cortexrun import InputError
from cortexrun_vision_cnnex import add_laterals, corrupt, fine_tune, load_laterals

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
RULES = pytest.mark.parametrize("rule", ["context", "paper"])


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def small_net():
    head = nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(8 * 16, 4)
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), *head).eval()


@pytest.fixture
def clean(uniform):
    return functional.interpolate(uniform(16, 3, 4, 4), 24, mode="bilinear")


@pytest.fixture
def noisy(clean):
    return corrupt(clean, "awgn", 0.3)


class Permute(nn.Module):
    def __init__(self, *order):
        super().__init__()
        self.order = order

    def forward(self, x):
        return x.permute(*self.order)


HOLDINGS = {
    "weight_norm": lambda net: nn.utils.weight_norm(net[0]),
    "parametrised": lambda net: parametrizations.weight_norm(net[0]),
    "spectral_norm": lambda net: nn.utils.spectral_norm(net[0]),
    "pruned": lambda net: prune.l1_unstructured(net[0], "weight", 0.3),
    "kept features": lambda net: setattr(net, "kept", {"maps": [net[0](torch.ones(1, 3, 4, 4))]}),
    "float16": lambda net: net.half()[0].weight.data.mul_(100),
    "bfloat16": lambda net: net.bfloat16(),
    "float64": lambda net: net.double(),
    "channels_last memory": lambda net: net.to(memory_format=torch.channels_last),
    "frozen": lambda net: net.requires_grad_(False),
    "hook that changes maps": lambda net: net[0].register_forward_hook(lambda _m, _i, x: 2 * x),
    "data parallel": lambda net: net.__setitem__(0, nn.DataParallel(net[0])),
}


@RULES
@pytest.mark.parametrize("holding", HOLDINGS)
def test_strength_zero_is_the_network_and_more_is_finite_and_can_be_saved(
    clean, noisy, holding, rule, tmp_path
):
    net = small_net()
    HOLDINGS[holding](net)
    noisy = noisy.to(net[-1].weight)
    assert torch.equal(add_laterals(net, clean, rule=rule, strength=0)(noisy), net(noisy))
    model = add_laterals(net, clean, rule=rule, strength=1 if rule == "context" else 1e-4)
    assert model(noisy).isfinite().all()
    assert rule == "paper" or not torch.equal(model(noisy), net(noisy))
    model.save(tmp_path / "model.safetensors")
    assert torch.equal(load_laterals(net, tmp_path / "model.safetensors")(noisy), model(noisy))


@pytest.mark.parametrize("how", ["autocast", "built under autocast", "cast afterwards"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bits_give_nearly_the_outputs_of_float32(clean, noisy, how, dtype):
    net = small_net()
    model = add_laterals(net, clean, strength=1)
    wanted = model(noisy)
    if how == "cast afterwards":
        found = model.to(dtype)(noisy.to(dtype))
    else:
        with torch.autocast("cpu", dtype):
            found = (model if how == "autocast" else add_laterals(net, clean, strength=1))(noisy)
    assert (found - wanted).norm() < 0.25 * (wanted - net(noisy)).norm()


def test_a_pruned_network_built_in_inference_mode_can_be_tuned(clean):
    net = small_net()
    prune.l1_unstructured(net[-1], "weight", 0.5)
    with torch.inference_mode():
        model = add_laterals(net, clean.clone(), strength=1)
    tuned = fine_tune(fine_tune(model, clean, torch.arange(16) % 4), clean, torch.arange(16) % 4)
    assert not torch.equal(tuned(clean), model(clean))
    assert (tuned.net[-1].weight == 0).float().mean() == 0.5


class Tapped(nn.Module):
    """Reads its features through a hook, which is a closure or a method."""

    def __init__(self, closure):
        super().__init__()
        self.body, self.head = small_net()[:3], small_net()[3:]
        taps = self.taps = {}
        hook = (lambda _m, _i, maps: taps.update(maps=maps)) if closure else self.tap
        self.body[2].register_forward_hook(hook)

    def tap(self, _layer, _inputs, maps):
        self.taps["maps"] = maps

    def forward_features(self, x):
        self.body(x)
        return self.taps["maps"]

    def forward(self, x):
        return self.head(self.forward_features(x))


@pytest.mark.parametrize("used_before", [False, True])
def test_a_hook_that_writes_to_the_original_is_refused(clean, used_before):
    net = Tapped(closure=True)
    if used_before:
        net(clean[:2])
    with pytest.raises(InputError, match="closure"):
        add_laterals(net, clean, strength=0)


def test_the_network_s_own_methods_go_through_the_laterals(clean, noisy):
    net = Tapped(closure=False)
    model = add_laterals(net, clean, strength=1)
    assert torch.equal(model.head(model.forward_features(noisy)), model(noisy))
    assert not torch.equal(model.forward_features(noisy), net.forward_features(noisy))
    assert not hasattr(model, "forward_head")
    model.taps.clear()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(noisy), model(noisy))


@pytest.mark.parametrize("fixed_size", [False, True])
def test_channels_on_the_last_axis_are_refused(clean, fixed_size):
    base = small_net()
    net = nn.Sequential(
        base[0], Permute(0, 2, 3, 1), nn.LayerNorm(8), Permute(0, 3, 1, 2), base[2:]
    )
    if fixed_size:
        net.register_forward_pre_hook(lambda _m, x: torch._assert(x[0].shape[3] == 24, "width"))
    images = clean if fixed_size else clean[..., :8, :8]  # then the maps are 8 x 8 x 8
    with pytest.raises(InputError, match="channels on the last axis"):
        add_laterals(net, images, ["2"], strength=1)
    assert add_laterals(net, images, ["3"], strength=1).layers == ["3"]


def test_what_cannot_be_run_or_copied_is_explained(clean):
    net = small_net()
    net.register_forward_pre_hook(lambda _m, x: torch._assert(x[0].shape[2] == 224, "height"))
    with pytest.raises(InputError, match=r"fails on images.*height"):
        add_laterals(net, clean)
    net.lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be copied"):
        add_laterals(net, clean)


def test_the_default_layer_is_the_first_to_run_not_the_first_declared(clean):
    class HeadFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.stem = nn.Conv2d(8, 4, 1), nn.Conv2d(3, 8, 3)

        def forward(self, x):
            return functional.dropout(self.head(self.stem(x).relu()), training=True)

    assert add_laterals(HeadFirst(), clean, strength=1).layers == ["stem"]


def test_a_model_exported_on_clean_images_still_corrects_noisy_ones(clean, noisy):
    model = add_laterals(small_net(), clean, strength=1)
    exported = torch.export.export(model, (clean[: len(noisy)],)).module()
    assert torch.allclose(exported(noisy), model(noisy), atol=1e-5)
