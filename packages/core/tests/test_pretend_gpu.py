"""The pretend GPU catches planted faults, and every learner passes under it."""

import copy
import gc

import numpy as np
import pytest
import torch

import cortexrun
from cortexrun import InputError, LearningError, hardware, registry
from cortexrun.testing import DeviceFault, pretend_gpu

CUDA = torch.device("cuda")
SAMPLES = np.random.default_rng(0).laplace(size=(600, 4, 5)).astype("float32")
pytestmark = pytest.mark.filterwarnings("ignore:.*(converged|unused)")


@pytest.fixture
def gpu():
    with pretend_gpu() as device:
        yield device


def replay(step, inputs):
    replayed = hardware.replayed(step, CUDA)
    for values in inputs:
        replayed(torch.tensor(values, device=CUDA))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(3), "mixes devices"),
        (lambda x: torch.cat([x[:1].exp(), torch.ones(3)]), "mixes devices"),
        (lambda x: torch.zeros(()).add_(x.sum()), "mixes devices"),
        (lambda x: torch.nn.Linear(3, 2)(x), "mixes devices"),
        (lambda x: torch.ones(3)[x.long()], "index on the device"),
        (lambda x: copy.deepcopy(x).numpy(), "numpy"),
        (np.asarray, "numpy"),
        (lambda x: torch.rand(3, generator=torch.Generator(), device=x.device), "generator"),
        (lambda x: torch.rand(3, generator=torch.Generator(x.device)), "generator"),
    ],
)
def test_a_mixture_of_devices_is_a_fault(gpu, fault, message):
    with pytest.raises(DeviceFault, match=message):
        fault(torch.ones(3, device="cuda"))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.mul_(float(x[0])),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x.normal_(),
        lambda x: x + torch.tensor([1.0, 2.0], device=x.device),
        lambda x: torch.linalg.eigh(x.diag()),
    ],
)
def test_a_step_that_needs_the_host_is_a_fault_only_once_captured(gpu, step):
    replay(step, [[1.0, 2.0]] * 3)
    with pytest.raises(DeviceFault, match="cannot be captured"):
        replay(step, [[1.0, 2.0]] * 4)


def test_a_replay_repeats_kernels_and_not_python(gpu):
    kept = {"in place": torch.zeros(1, device=CUDA), "rebound": torch.zeros(1, device=CUDA)}

    def step(x):
        kept["in place"].add_(x)
        kept["rebound"] = kept["rebound"] + x

    replay(step, [[1.0]] * 9)
    assert (kept["in place"].item(), kept["rebound"].item()) == (9, 4)


def test_mps_has_no_float64():
    with pretend_gpu("mps"):
        for fault in (lambda x: x.to("mps").double(), lambda x: x.double().to("mps")):
            with pytest.raises(DeviceFault, match="float64"):
                fault(torch.ones(2))


def test_gradients_cross_between_devices(gpu):
    x = torch.ones(3, requires_grad=True)
    torch.nn.Linear(3, 1).to(CUDA)((2 * x).to(CUDA)).sum().backward()
    assert x.grad.is_cpu
    assert x.grad.numpy().any()


def test_replay_takes_each_step_once_and_in_order(gpu):
    digits = torch.zeros((), dtype=torch.int64, device=CUDA)
    replay(
        lambda x: digits.mul_(10).add_(x[0]),
        [[n] * (1 if n in (2, 7) else 3) for n in range(1, 10)],
    )
    assert (digits.item(), gpu.replays) == (123456789, 4)


@pytest.mark.parametrize("guarded", [True, False])
def test_a_forgotten_graph_is_not_collected_during_a_capture(gpu, guarded):
    def capture(graph, x):
        with torch.cuda.graph(graph):
            x.add_(1)

    circle, x = [torch.cuda.CUDAGraph()], torch.zeros(1, device=CUDA)
    capture(circle[0], x)
    circle.append(circle)
    gc.collect()  # ages the circle, so that no early collection finds it
    del circle
    if guarded:
        replay(x.add_, [[1.0]] * 5)
        assert (x.item(), gc.isenabled()) == (5, True)
    else:
        with pytest.raises(DeviceFault, match="destroyed"):
            capture(torch.cuda.CUDAGraph(), x)


@pytest.mark.parametrize("algo", registry.learners())
def test_every_learner_finds_on_the_gpu_what_it_finds_on_the_cpu(algo):
    options = {"steps": 64, "batch_size": 128, "precision": "float32", "wiring_cost": 0.1}
    options = {k: x for k, x in options.items() if k in registry.learners()[algo].model_fields}
    expected = cortexrun.fit(algo, SAMPLES, units=9, device="cpu", **options)
    with pretend_gpu() as gpu:
        samples = torch.tensor(SAMPLES, device=CUDA)
        model = cortexrun.fit(algo, samples, units=9, **options)
        responses = model.transform(samples)
        assert responses.is_cuda
        if options:
            assert gpu.replays
            assert np.isfinite(model.resume(samples, precision="bfloat16").filters).all()
    np.testing.assert_allclose(model.filters, expected.filters, atol=0.02)
    np.testing.assert_allclose(responses, model.transform(SAMPLES), atol=1e-3)


@pytest.mark.parametrize("algo", registry.learners())
def test_every_model_takes_tensors_on_mps(algo):
    with pretend_gpu("mps"):
        samples = torch.tensor(SAMPLES[:200], device="mps")
        options = {"steps": 8} if "steps" in registry.learners()[algo].model_fields else {}
        model = cortexrun.fit(algo, samples, units=6, **options)
        found, expected = model.as_module().to("mps")(samples), model.transform(samples)
        assert (found.device.type, expected.device.type) == ("mps", "mps")
        assert torch.allclose(found, expected, atol=1e-3)


def test_a_failure_that_is_kept_holds_no_graph(gpu):
    with pytest.raises(LearningError) as kept:
        cortexrun.fit("sparse-rbm", SAMPLES, units=4, steps=64, learning_rate=1e4)
    assert gpu.replays
    assert "diverged" in str(kept.value)
    assert not gpu.graphs


def test_auto_passes_over_a_gpu_that_runs_no_kernel(gpu, monkeypatch):
    def ones(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice.")

    assert hardware.device("auto").type == "cuda"
    monkeypatch.setattr("cortexrun.lazy.torch.ones", ones)
    with pytest.warns(UserWarning, match="CPU is used.*no kernel image"):
        assert hardware.device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"no kernel image is available.*--device cpu"):
        hardware.device("cuda")


def test_workers_that_share_a_gpu_share_its_memory(gpu, monkeypatch):
    alone = hardware.stack_size(CUDA, 2**26)
    monkeypatch.setenv("CORTEXRUN_GPU_SHARE", "8")
    assert hardware.stack_size(CUDA, 2**26) == alone / 8


def test_reproduce_runs(toy, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr("cortexrun.reports.html.write_report", lambda *_: None)
    result = cortexrun.run("reproduce", paper="saxe2011", quick=True, seeds=2, out=tmp_path)
    assert result.device.startswith("cuda")
