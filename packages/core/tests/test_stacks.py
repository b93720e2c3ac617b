"""Stacks of models, and what a GPU needs of them. Tests named `cuda` run only on one."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from cortexrun import LearningError, Problem, hardware, registry
from cortexrun.interfaces.experiment import build
from cortexrun.learners import stack as stacks
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.model import fit_model, fit_models
from cortexrun.learners.stack import Stack, StackedLearner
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
    found, train = [], stacks.train
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 2**30)
    monkeypatch.setattr(stacks, "train", lambda stack: found.append(stack.models) or train(stack))
    return found


class Kernels(TorchDispatchMode):
    """Lists each operation with its constants and its tensors' layouts, as a graph holds them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert torch.Tag.nondeterministic_seeded not in kernel.tags

        def layout(tensor):
            assert tensor.is_meta or tensor.ndim == 0, f"{kernel} copies from the host"
            return tensor.shape, tensor.storage_offset()

        self.calls.append((kernel, tree_map_only(torch.Tensor, layout, (args, kwargs))))
        return kernel(*args, **kwargs or {})


@pytest.mark.parametrize("algo", STACKED)
def test_steps_can_be_replayed_with_no_word_from_the_host(algo):
    learners = [small(algo, precision="bfloat16")] * 2
    problems = [problem(), problem(seed=1)] if learners[0].spans_problems else problem()
    stack = Stack(learners, problems, [torch.Generator(), torch.Generator()])
    state, batches = learners[0].start(stack), next(stack.batches())[None]
    # Tensors on the meta device have no values, so anything that needs one on the host fails.
    moved = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (state, batches, vars(stack)))
    state, batches, attributes = moved
    vars(stack).update(attributes, device=torch.device("meta"))
    before, take_steps = dict(state), stacks.stepper(stack, state)
    with Kernels() as first:
        take_steps(batches)
    with Kernels() as second:
        take_steps(batches)
    assert first.calls == second.calls
    assert state.keys() == before.keys()
    assert all(state[name] is tensor for name, tensor in before.items())


def test_replay_takes_each_step_once_and_in_order(monkeypatch):
    graph, done, recorded = mock.Mock(), [], []

    def step(tensor):
        (recorded if graph.capturing else done).append(tensor if graph.capturing else tensor + 0)

    @contextmanager
    def capture(graph, stream):
        graph.capturing = True
        yield
        graph.capturing = False

    graph.capturing, graph.replay = False, lambda: step(*recorded)
    fakes = {"CUDAGraph": lambda: graph, "graph": capture, "stream": nullcontext}
    for name, fake in (fakes | {"Stream": mock.Mock(), "current_stream": mock.Mock()}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    replay = hardware.replayed(step, torch.device("cuda"))
    inputs = [[n] * (1 if n in (2, 6) else 3) for n in range(9)]
    for values in inputs:
        replay(torch.tensor(values))
    assert [x.tolist() for x in done] == inputs
    assert len(recorded) == 1


@on_each_device
@pytest.mark.parametrize("own_data", [False, True])
@pytest.mark.parametrize("algo", STACKED)
def test_a_model_learns_the_same_in_a_stack_as_alone(algo, own_data, device, sizes):
    rate = small(algo).learning_rate
    learners = [small(algo, learning_rate=rate * x, batch_size=128) for x in (1, 0.5, 0.25)]
    first = problem(device)
    problems = [first, problem(device, seed=1) if own_data else first, first]
    stacked = list(fit_models(learners, problems, range(3)))
    assert sizes == ([3] if learners[0].spans_problems or not own_data else [1, 1, 1])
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
    train = stacks.train

    def cramped(stack):
        outcomes = train(stack)
        if stack.models > 2:
            raise torch.OutOfMemoryError
        return outcomes

    monkeypatch.setattr(stacks, "train", cramped)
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


def test_the_rate_holds_for_half_of_the_steps_then_falls_to_zero(monkeypatch):
    rates, learner = [], small("kmeans", steps=47, learning_rate=0.5)
    monkeypatch.setattr(type(learner), "step", lambda *given: rates.append(float(given[-1])))
    fit_model(learner, problem(), 0)
    assert rates == pytest.approx([0.5 * min(1, 2 - 2 * n / 47) for n in range(47)])


def test_a_unit_that_one_sample_uses_is_not_called_unused():
    data = torch.zeros(100_000, 2)
    data[77_778, 0] = 5
    learner = find_learner("sparse-coding")(units=2)
    stack = Stack([learner], Problem(data, Whitening(np.zeros(2)), (2,)), [torch.Generator()])
    assert not stack.monitor.any()
    state = learner.start(stack) | {"atoms": torch.eye(2)[None]}
    learner.finish(stack, state)
    assert state["unused"].flatten().tolist() == [False, True]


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
