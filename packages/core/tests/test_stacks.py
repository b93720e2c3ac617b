"""Stacks of models, and the batches that they learn from. Tests named `cuda` run only on one."""

import itertools

import numpy as np
import pytest
import torch

from cortexrun import LearningError, Problem, hardware, registry
from cortexrun.interfaces.experiment import build
from cortexrun.learners import training
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.model import fit_model, fit_models
from cortexrun.learners.stack import Stack
from cortexrun.learners.training import StackedLearner
from cortexrun.learners.whitening import Whitening

STACKED = [name for name, kind in registry.learners().items() if issubclass(kind, StackedLearner)]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


def problem(device="cpu", seed=0):
    data = np.random.default_rng(seed).laplace(size=(512, 20)) / 2**0.5
    identity = np.eye(20, dtype=np.float32)
    whitening = Whitening(np.zeros(20), identity, identity)
    return Problem(torch.tensor(data, dtype=torch.float32, device=device), whitening, (20,))


def small(algo, **options):
    return find_learner(algo)(**{"units": 9, "steps": 10, "precision": "float32"} | options)


@pytest.fixture
def sizes(monkeypatch):
    """Give any device room for stacks, and list the sizes of those that are trained."""
    found, train = [], training.train
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 2**30)
    monkeypatch.setattr(training, "train", lambda *x: found.append(len(x[0])) or train(*x))
    return found


@on_each_device
@pytest.mark.parametrize("own_data", [False, True])
@pytest.mark.parametrize("algo", STACKED)
def test_a_model_learns_the_same_in_a_stack_as_alone(algo, own_data, device, sizes):
    rate = small(algo).learning_rate
    learners = [small(algo, learning_rate=rate * x, batch_size=128) for x in (1, 0.5, 0.25)]
    first = problem(device)
    problems = [first, problem(device, seed=1) if own_data else first, first]
    stacked = list(fit_models(learners, problems, range(3)))
    assert sizes == [3]
    for seed, model in enumerate(stacked):
        alone = fit_model(learners[seed], problems[seed], seed)
        assert np.allclose(model.filters, alone.filters, atol=1e-3)
        assert model.weights.objective == pytest.approx(alone.weights.objective, rel=1e-3)
        assert model.whitening is problems[seed].whitening
    assert not np.allclose(stacked[0].filters, stacked[1].filters, atol=1e-3)


@on_each_device
def test_a_sweep_stacks_seeds_and_whitenings_and_gets_each_run_s_own_result(toy, device, sizes):
    common = {"algo": "sparse-coding", "steps": 10, "precision": "float32", "device": device}
    points = [{"seed": seed, "noise_floor": floor} for floor in (0, 5) for seed in range(3)]
    runs = [build("toy", common | x) for x in [*points, {"components": 8}]]
    results = dict(type(runs[0]).run_batch(runs))
    assert sizes == [6, 1]
    for index, run in enumerate(runs):
        alone = run.run()
        assert np.allclose(results[index].fields, alone.fields, atol=1e-2)
        assert [x.control for x in results[index].scores] == [x.control for x in alone.scores]


@pytest.mark.parametrize(("device", "pools"), [("cpu", 40), ("cuda", 2)], ids=["cpu", "gpu"])
def test_seeds_are_pooled_only_for_a_gpu(toy, device, pools):
    runs = [build("toy", {"seed": seed, "device": device}) for seed in range(40)]
    assert len({repr(run.pool()) for run in runs}) == pools
    assert len({repr(run.batch()) for run in runs}) == 40


def test_a_stack_that_runs_out_of_memory_is_halved(monkeypatch, sizes):
    train = training.train

    def cramped(*given):
        outcomes = train(*given)
        if len(outcomes) > 2:
            raise torch.OutOfMemoryError
        return outcomes

    monkeypatch.setattr(training, "train", cramped)
    models = list(fit_models([small("ica")] * 5, problem(), range(5)))
    assert sizes == [5, 2, 2, 1]
    for seed, model in enumerate(models):
        alone = fit_model(small("ica"), problem(), seed)
        assert np.allclose(model.filters, alone.filters, atol=1e-3)


@on_each_device
@pytest.mark.parametrize("algo", ["sparse-autoencoder", "sparse-rbm"])
def test_one_diverging_model_leaves_the_rest_of_its_stack(algo, device, sizes):
    learners = [small(algo, steps=200, learning_rate=x) for x in (1e4, 0.3)]
    failed, finished = fit_models(learners, problem(device), [0, 0])
    assert sizes == [2]
    assert isinstance(failed, LearningError)
    assert "--learning-rate 10000" in str(failed)
    assert np.isfinite(finished.filters).all()


@pytest.mark.parametrize("power", [1.0, 3.0])
def test_the_rate_holds_for_half_of_the_steps_then_falls_to_zero(monkeypatch, power):
    rates, learner = [], small("kmeans", steps=47, learning_rate=0.5, annealing=power)
    monkeypatch.setattr(type(learner), "step", lambda *given: rates.append(float(given[-1])))
    fit_model(learner, problem(), 0)
    assert rates == pytest.approx([0.5 * min(1, 2 - 2 * n / 47) ** power for n in range(47)])


@pytest.mark.parametrize("seed", range(3))
def test_favouring_strong_samples_keeps_the_mean_and_cuts_its_noise(seed):
    rng = np.random.default_rng(seed)
    data = torch.tensor(rng.normal(size=(5000, 8)) * rng.lognormal(size=(5000, 1))).float()
    problems = [Problem(data, Whitening(np.zeros(8)), (8,))]

    def energies(favour):
        learner = small("matching-pursuit", batch_size=250, favour_strong=favour)
        stack = Stack([learner], problems, [torch.Generator().manual_seed(seed)], standardise=False)
        batches = map(stack.take, itertools.islice(stack.batches(), 200))
        return np.array([(shares * samples**2).sum().item() for samples, shares in batches])

    even, favoured = energies(False), energies(True)
    assert favoured.mean() == pytest.approx(even.mean(), rel=0.02)
    assert favoured.std() < even.std() / 1.5


def test_a_unit_that_one_sample_uses_is_not_called_unused():
    data = torch.zeros(100_000, 2)
    data[77_778, 0] = 5
    learner, given = small("sparse-coding", units=2), Problem(data, Whitening(np.zeros(2)), (2,))
    stack = Stack([learner], [given], [torch.Generator()], standardise=False)
    assert not stack.monitor.any()
    found = learner.finish(stack, learner.start(stack) | {"atoms": torch.eye(2)[None]})
    assert found["unused"].flatten().tolist() == [False, True]


@needs_cuda
@pytest.mark.parametrize("algo", STACKED)
def test_cuda_graphs_give_what_eager_steps_give(algo, monkeypatch):
    learner = small(algo, steps=95)  # whole rounds, some of them replayed, and broken ones
    replayed = fit_model(learner, problem("cuda"), 0)
    monkeypatch.setattr(hardware, "replayed", lambda step, device: step)
    assert np.allclose(replayed.filters, fit_model(learner, problem("cuda"), 0).filters, atol=1e-3)


@needs_cuda
@pytest.mark.parametrize("algo", STACKED)
def test_cuda_in_low_precision_learns_as_well_as_the_cpu(algo):
    on_cpu = fit_model(small(algo, steps=200), problem(), 0)
    on_gpu = fit_model(small(algo, steps=200, precision="auto"), problem("cuda"), 0)
    # The devices draw different numbers, so these are as two seeds.
    assert on_gpu.weights.objective == pytest.approx(on_cpu.weights.objective, rel=0.15)
    assert np.isfinite(on_gpu.resume(problem().data, steps=50, device="cuda").filters).all()
