"""The kernels and the paper's rule, against direct loops and torch's own operations."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.laterals.batches import accuracy
from cortexrun_vision_cnnex.laterals.hebbian import HebbianRule, Modulation, rewired
from cortexrun_vision_cnnex.robustness import connections, strengths
from cortexrun_vision_cnnex.robustness.fast_laterals import (
    FastHebbianRule,
    FastModulation,
    UniformModulation,
)
from cortexrun_vision_cnnex.settings import STRENGTHS

LAYOUTS = pytest.mark.parametrize(
    "layout", [torch.clone, blocks.as_block], ids=["torch", "kernels"]
)


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def neighbours(rows, columns, reach):
    """Yield each place, each other place within reach, and where their weight is stored."""
    places = list(itertools.product(range(rows), range(columns)))
    for m, n in itertools.product(places, places):
        dy, dx = n[0] - m[0], n[1] - m[1]
        if m != n and max(abs(dy), abs(dx)) <= reach:
            yield m, n, (dy + reach, dx + reach)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    st.tuples(*[st.integers(1, 12)] * 2, *[st.integers(5, 9)] * 2),
    st.integers(0, 2),
    st.integers(0, 4),
)
def test_kernels_match_torch(sizes, reach, pad):
    n_in, n_out, rows, columns = sizes
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(64, n_in, rows, columns, generator=generator)
    weight = torch.randn(n_out, n_in, 2 * reach + 1, 2 * reach + 1, generator=generator)
    bias, block = torch.randn(n_out, generator=generator), blocks.as_block(x)
    with torch.no_grad():
        assert blocks.is_block(block)
        expected = functional.conv2d(x, weight, bias, padding=pad)
        assert torch.allclose(blocks.conv2d(block, weight, bias, pad), expected, atol=1e-4)
        assert torch.equal(blocks.max_pool(block), functional.max_pool2d(x, 2))
        products = blocks.lagged_products(block, reach)
        assert torch.allclose(products, blocks.lagged_products(x, reach), atol=1e-3, rtol=1e-4)


@LAYOUTS
@pytest.mark.parametrize("size", [3, 7])
@pytest.mark.parametrize("kind", [HebbianRule, FastHebbianRule])
def test_equation_3_matches_a_direct_loop(uniform, layout, kind, size):
    f = (uniform(150, 3, 5, 6) - 0.4).relu()
    f[:, 1, :, 1:] += f[:, 0, :, :-1]  # so that the direction of an offset matters
    rule = kind(size)
    for batch in f.split(64):
        rule.update(layout(batch))

    sums, counts = torch.zeros(3, 3, size, size), torch.zeros(size, size)
    for m, n, offset in neighbours(5, 6, size // 2):
        counts[offset] += 1
        for j, k in itertools.product(range(3), range(3)):
            sums[j, k, *offset] += (f[:, j, *m] * f[:, k, *n]).mean()
    means = f.mean(dim=(0, 2, 3))
    expected = sums / counts / torch.outer(means, means)[..., None, None] - 1
    assert torch.allclose(rule.weights(), expected.nan_to_num(0), atol=1e-4)


@LAYOUTS
@pytest.mark.parametrize("kind", [Modulation, FastModulation, UniformModulation])
@pytest.mark.parametrize("size", [3, 7])
def test_equation_2_matches_a_direct_loop(uniform, layout, kind, size):
    f, weight = uniform(64, 3, 5, 6), uniform(3, 3, size, size) - 0.3
    weight[..., size // 2, size // 2] = 0
    lateral = kind(weight, 0.1)
    drive = torch.zeros_like(f)
    for m, n, offset in neighbours(5, 6, size // 2):
        drive[:, :, *m] += f[:, :, *n] @ lateral.weight[:, :, *offset].T
    assert torch.allclose(lateral(layout(f)), f * (1 + 0.1 * drive), atol=1e-5)


def test_a_silent_channel_and_offsets_beyond_the_map_get_zero_weights(uniform):
    f = uniform(8, 3, 2, 2)
    f[:, 1] = 0
    rule = HebbianRule(7)
    rule.update(f)
    weight = rule.weights()
    assert weight.isfinite().all()
    assert not any(x.any() for x in (weight[1], weight[:, 1], weight[..., :2]))
    assert weight[0, 2].any()


def test_controls_keep_the_weights_or_their_mean(uniform):
    weight = uniform(4, 4, 3, 3)
    weight[..., 1, 1] = 0
    shuffled, level = rewired(weight, "shuffled", 1), rewired(weight, "uniform")
    assert torch.equal(shuffled.flatten().sort().values, weight.flatten().sort().values)
    assert (shuffled != weight).float().mean() > 0.8
    assert level.sum() == pytest.approx(weight.sum().item(), rel=1e-5)
    assert len(level.unique()) == 2
    assert not torch.stack([shuffled, level])[..., 1, 1].any()


def test_the_grid_search_scores_the_whole_model(trained, digits):
    weights = strengths.learn_weights(trained, digits.train.images[:256])
    laterals = {name: Modulation(weight) for name, weight in weights.items()}
    images, labels = digits.noisy_validation[:150], digits.validation.labels[:150]
    table = strengths.grid_accuracy(trained, laterals, images, labels)
    model = strengths.with_best_strengths(trained, laterals, images, labels)
    assert accuracy(model, images, labels) == pytest.approx(table.max().item())
    for lateral, index in zip(model.laterals, (1, 2), strict=True):
        lateral.strength.fill_(STRENGTHS[index])
    assert accuracy(model, images, labels) == pytest.approx(table[1, 2].item())


@pytest.mark.parametrize(("down", "right"), [(1, 0), (0, 1), (1, 1), (1, -1)])
def test_weights_planted_along_a_filter_s_stripes_follow_contours(down, right):
    rows, columns = torch.meshgrid(*[torch.arange(-3.0, 4)] * 2, indexing="ij")
    across = rows * right - columns * down
    filters = (1.5 * across[1:-1, 1:-1]).cos().expand(3, 1, 5, 5)
    line = torch.diag(torch.tensor([1.0, 1, 0]))[..., None, None] * (across == 0)  # one is silent
    along = connections.contour(filters, line)
    assert along > 0.3
    assert connections.contour(filters, line.rot90(1, (2, 3))) == pytest.approx(-along)
    round_ = (rows.hypot(columns) + 1).reciprocal().expand(3, 3, 7, 7)
    assert connections.contour(filters, round_) == pytest.approx(0, abs=1e-6)


def test_planted_like_to_like_and_balance_are_measured(uniform):
    filters = uniform(8, 1, 5, 5) - 0.5
    unit = functional.normalize(filters.flatten(1), dim=1)
    weight = (unit @ unit.T)[..., None, None].repeat(1, 1, 7, 7)
    found = connections.measures(filters, weight, weight, seed=0)
    assert found["like_to_like"] == pytest.approx(1, abs=1e-4)
    assert abs(found["like_to_like_shuffled"]) < 0.5
    assert connections.balance(weight.abs()) == pytest.approx(1)
    assert connections.balance(torch.cat([weight, -weight])) == pytest.approx(0, abs=1e-5)
