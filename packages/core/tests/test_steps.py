"""Each learner's step, in both precisions, against a plain float64 statement of its maths."""

import numpy as np
import pytest
import torch

from cortexrun import Problem, hardware
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.rules.matching_pursuit import pursue
from cortexrun.learners.rules.topographic_ica import neighbourhoods
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.whitening import Whitening

SAMPLES, SIDE, TARGET = 512, 64, 0.1  # the smallest at which the processor's own kernels are used
both_precisions = pytest.mark.parametrize("precision", ["float32", "bfloat16"])


class Start:
    """One untrained model on exactly white data, all of which is its batch."""

    def __init__(self, algo, precision, units=SIDE, **options):
        raw = np.random.default_rng(0).laplace(size=(SAMPLES, SIDE))
        left, _, right = np.linalg.svd(raw - raw.mean(axis=0), full_matrices=False)
        self.data, identity = torch.tensor(left @ right * SAMPLES**0.5), np.eye(SIDE)
        whitening = Whitening(np.zeros(SIDE), identity, identity)
        problem = Problem(self.data.float(), whitening, (SIDE,))
        self.learner = find_learner(algo)(
            units=units, batch_size=SAMPLES, precision=precision, **options
        )
        generators = [torch.Generator().manual_seed(0)]
        self.stack = Stack([self.learner], [problem], generators, standardise=True)
        # Where a learner favours strong samples, they count unequally.
        shares = np.linspace(1, 3 if "favour_strong" in dict(self.learner) else 1, SAMPLES)[:, None]
        self.shares = torch.tensor(shares / shares.sum())
        self.state = self.learner.start(self.stack)

    def __getitem__(self, name):
        return self.state[name][0].double()

    def step(self):
        batch = Batch(self.stack.data[None].clone(), self.shares[None].float())
        self.learner.step(self.stack, self.state, batch, self.stack["learning_rate"])

    def first_step_size(self):
        """Return what a sigmoid layer's first step multiplies its gradient by."""
        pace = SAMPLES / 1024 / (TARGET * (1 - TARGET)) ** 0.5
        return self.learner.learning_rate * pace * (1 - self.learner.momentum)

    def assert_near(self, found, expected, in_bfloat16=0.02):
        """bfloat16 keeps 8 bits, so a few roundings in a row stay within 2 %."""
        limit = 1e-3 if self.learner.precision == "float32" else in_bfloat16
        assert (found - expected).norm() < limit * expected.norm()


@both_precisions
@pytest.mark.parametrize("units", [SIDE, 20])
def test_ica_step_is_the_fixed_point_step_taken_as_a_rotation(precision, units):
    model = Start("ica", precision, units, learning_rate=0.02)
    # Part of the way to the sources: at a random start, rounding could flip a unit's sign.
    near = torch.eye(units, SIDE) + 0.5 * model.state["unmixing"]
    model.state["unmixing"].copy_(torch.linalg.qr(near.mT).Q.mT)
    data, before = model.data, model["unmixing"]
    tanh = torch.tanh(data @ before.T)
    target = tanh.T @ data / SAMPLES - (1 - tanh**2).mean(dim=0)[:, None] * before
    own = (target * before).sum(dim=1, keepdim=True)
    target, size = target * own.sign(), own.abs().clamp_min(0.01)
    overlap = target @ before.T
    change = (overlap - overlap.T) / (size + size.T) @ before + (target - overlap @ before) / size
    assert 0.02 * change.norm(dim=1).max() < 0.4  # below the cap on a step's length
    left, _, right = torch.linalg.svd(before + 0.02 * change, full_matrices=False)

    model.step()
    # The step is a small difference of large terms.
    model.assert_near(model["unmixing"] - before, left @ right - before, in_bfloat16=0.05)


@both_precisions
def test_kmeans_step_moves_running_means_towards_the_nearest_samples(precision):
    model = Start("kmeans", precision)
    model.state["counts"].fill_(5)
    model.state["prior"].fill_(3)
    data, before, rate = model.data, model["centroids"], model.learner.learning_rate
    members = torch.nn.functional.one_hot(torch.cdist(data, before).argmin(dim=1), SIDE).double()
    counts = (1 - rate) * 5 + rate * (members.sum(dim=0)[:, None] + 3 * rate)
    expected = ((1 - rate) * 5 * before + rate * members.T @ data) / counts

    model.step()
    # In bfloat16 a sample that lies almost midway may go to the other centroid.
    model.assert_near(model["centroids"], expected, in_bfloat16=0.05)
    model.assert_near(model["counts"], counts)


@both_precisions
def test_sparse_coding_step_is_fista_then_gradient_steps_on_the_atoms(precision):
    model = Start("sparse-coding", precision, penalty=0.5)
    data, before, rate = model.data, model["atoms"], model.learner.learning_rate
    values, vectors = torch.linalg.eigh(before @ before.T)
    model.state["probe"].copy_(vectors[:, -1])
    curvature = 1.05 * values[-1]
    codes = ahead = torch.zeros(SAMPLES, SIDE, dtype=torch.float64)
    for n in range(model.learner.inference_steps):
        moved = ahead + (data - ahead @ before) @ before.T / curvature
        newer = moved.sign() * (moved.abs() - 0.5 / curvature).relu()
        ahead, codes = newer + n / (n + 3) * (newer - codes), newer
    code_code, code_data = rate * codes.T @ codes / SAMPLES, rate * codes.T @ data / SAMPLES
    use = code_code.diagonal()[:, None]
    values, vectors = torch.linalg.eigh(code_code / (use * use.T).sqrt())
    model.state["code_probe"].copy_(vectors[:, -1])
    atoms = before
    for _ in range(2):
        atoms = atoms + 1.5 * (code_data - code_code @ atoms) / (use * values[-1])
        atoms = atoms / atoms.norm(dim=1, keepdim=True)

    model.step()
    model.assert_near(model["code_code"], code_code)
    model.assert_near(model["code_data"], code_data)
    model.assert_near(model["atoms"] - before, atoms - before, in_bfloat16=0.05)


@both_precisions
@pytest.mark.parametrize("method", ["kl", "lee"])
def test_autoencoder_step_descends_the_gradient_of_its_stated_loss(precision, method):
    model = Start("sparse-autoencoder", precision, target_activation=TARGET, sparsity_method=method)
    model.state["weights"] *= 5
    model.state["bias"] += 0.3  # off the target, where the two penalties differ
    learner, data, gain = model.learner, model.data, model.learner.decoder_gain
    weights, bias = (model[x].requires_grad_() for x in ("weights", "bias"))

    def hidden(weights):
        return (1 + torch.tanh((data @ weights.T + bias) / 2)) / 2

    error = (model.shares * ((hidden(weights) - TARGET) @ (gain * weights) - data) ** 2).sum() / 2
    if method == "kl":
        mean = (model.shares * hidden(weights)).sum(dim=0)
        penalty = -(TARGET * mean.log() + (1 - TARGET) * (1 - mean).log()).sum()
    else:  # Lee et al. apply their penalty's gradient to the biases alone
        mean = (model.shares * hidden(weights.detach())).sum(dim=0)
        penalty = (TARGET - mean).square().sum() / (2 * TARGET * (1 - TARGET))
    decay = learner.weight_decay * gain * TARGET * (1 - TARGET) * weights.square().sum()
    (error + learner.sparsity_weight * penalty + decay).backward()

    model.state["activation"].copy_(mean.detach())
    model.step()
    for name, before in (("weights", weights), ("bias", bias)):
        expected = -model.first_step_size() * before.grad
        # The sparseness penalty magnifies the rounding of a bias that is added in bfloat16.
        model.assert_near(model[name] - before, expected, in_bfloat16=0.06)


@both_precisions
@pytest.mark.parametrize(("gibbs_steps", "units"), [(1, SIDE), (2, SIDE), (1, SAMPLES + 1)])
def test_rbm_step_is_contrastive_divergence(precision, gibbs_steps, units):
    model = Start("sparse-rbm", precision, units, target_activation=TARGET, gibbs_steps=gibbs_steps)
    model.state["weights"] *= 3 * (SIDE / units) ** 0.5
    model.state["visible_bias"] += 0.05
    learner, data, gain = model.learner, model.data, model.learner.visible_scale**-2
    before = {name: model[name] for name in ("weights", "bias", "visible_bias")}
    weights, bias, visible_bias = before.values()
    hidden = dreamt = torch.sigmoid(gain * data @ weights.T + bias)
    for noise in model["noise"].split(SAMPLES)[1 : 1 + gibbs_steps]:
        dream = ((noise < dreamt).double() - TARGET) @ weights + visible_bias
        dreamt = torch.sigmoid(gain * dream @ weights.T + bias)
    decay = learner.weight_decay * gain * TARGET * (1 - TARGET) * weights
    shares, size = model.shares, model.first_step_size()
    pull = learner.sparsity_weight * (TARGET - hidden)
    changes = [
        size
        * ((hidden - TARGET).T @ (shares * data) - (dreamt - TARGET).T @ (shares * dream) - decay),
        size * gain * (shares * (hidden - dreamt + pull)).sum(dim=0),
        learner.learning_rate * (1 - learner.momentum) * (shares * (data - dream)).sum(dim=0),
    ]

    model.step()
    for (name, value), change in zip(before.items(), changes, strict=True):
        model.assert_near(model[name] - value, change, in_bfloat16=0.05)


@both_precisions
@pytest.mark.parametrize("active", [3, 30])
def test_matching_pursuit_step_is_hebbian_then_decays_long_connections(precision, active):
    model = Start("matching-pursuit", precision, active=active, wiring_cost=2.0, learning_rate=0.5)
    data, before, shares = model.data, model["atoms"], model.shares
    # In bfloat16 a near tie may go to another atom, so the codes are those that the step finds.
    scaled = model.stack.data * shares.float().sqrt().to(model.stack.dtype)
    codes = pursue(scaled[None], model.state["atoms"], active)[0] / shares.sqrt()
    use = (shares * codes.square()).sum(dim=0)[:, None]
    moved = before + 0.5 * codes.T @ (shares * (data - codes @ before)) / (use + 0.01 * use.mean())
    places = torch.linspace(0, 1, SIDE, dtype=torch.float64)
    centres = moved.square() @ places / moved.square().sum(dim=1)
    atoms = moved / (1 + 0.5 * 2.0 * (places - centres[:, None]) ** 2)

    model.step()
    model.assert_near(model["atoms"] - before, atoms / atoms.norm(dim=1, keepdim=True) - before)


@both_precisions
def test_prediction_step_descends_the_gradient_of_its_stated_loss(precision):
    model = Start("temporal-prediction", precision, future=16, input_noise=3.0)
    model.state["synapses"] *= 10
    model.state["readout"] *= 30
    names = ("synapses", "bias", "readout", "readout_bias")
    synapses, bias, readout, readout_bias = before = [model[x].requires_grad_() for x in names]
    hidden = torch.sigmoid(model.data[:, :-16] @ synapses.T + bias)
    error = (hidden @ readout + readout_bias - model.data[:, -16:]).square().mean()
    slopes = (hidden * (1 - hidden)).square().mean(dim=0).detach()
    noise = 3.0**2 * slopes @ (synapses.square().sum(dim=1) * readout.square().sum(dim=1)) / 16
    cost = model.learner.weight_cost * (synapses.abs().sum() + readout.abs().sum())
    (error + noise + cost).backward()
    torch.optim.Adam(before, model.learner.learning_rate, (0.9, 0.99), eps=1e-12).step()

    model.step()
    for name, value in zip(names, before, strict=True):
        model.assert_near(model[f"{name}_mean"], 0.1 * value.grad)
        model.assert_near(model[name], value.detach(), in_bfloat16=0.05)


@both_precisions
@pytest.mark.parametrize("units", [SIDE, 25])
def test_topographic_step_turns_down_the_gradient_of_its_stated_loss(precision, units):
    model = Start("topographic-ica", precision, units, learning_rate=0.1)
    before = model["unmixing"].requires_grad_()
    pools = neighbourhoods(units, model.learner.map_columns(), 1).double()
    ((model.data @ before.T).square() @ pools + 0.005).sqrt().mean(dim=0).sum().backward()
    gradient, before = before.grad, before.detach()
    moved = before - 0.1 * (gradient - before @ gradient.T @ before)
    left, _, right = torch.linalg.svd(moved, full_matrices=False)

    model.step()
    model.assert_near(model["unmixing"] - before, left @ right - before, in_bfloat16=0.05)


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_matmul_agrees_with_float64_for_every_layout(dtype, limit):
    a, b = torch.randn(2, 200, 200, generator=torch.Generator().manual_seed(0)).to(dtype) / 4
    pairs = [(a, b), (a.T, b), (a, b.T), (a[:, :100], b[::2, :100].T), (a[:3], b)]
    pairs += [(a[None], b[None]), (a.view(2, 100, 200), b), (a.view(2, 100, 200), b[None])]
    for x, y in [*pairs, (torch.stack([a, b]), torch.stack([b, a]))]:
        add, exact = 3 * y[..., :1, :].float(), x.double() @ y.double()
        for found, expected in [
            (hardware.matmul(x, y), exact),
            (hardware.matmul(x, y, add), exact + add),
            (hardware.matmul(x, y, add, sigmoid=True), (exact + add).sigmoid()),
        ]:
            assert (found.dtype, found.shape) == (dtype, expected.shape)
            assert (found - expected).norm() < limit * expected.norm()


def test_matmul_passes_gradients_on():
    a, b = torch.ones(200, 200, requires_grad=True), torch.ones(200, 200)
    hardware.matmul(a, b, add=b[:1]).sum().backward()
    assert (a.grad == 200).all()
