"""Learners and models in other people's tools: scikit-learn, torch, notebooks and the shell."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.base import clone
from sklearn.decomposition import FastICA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import cortexrun
from cortexrun import InputError, Learner, registry
from cortexrun.learners.adapters import find_learner
from cortexrun.sklearn import Cortex

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|unused)")
ALGOS = [name for name, kind in registry.learners().items() if "cortexrun." in kind.__module__]


class Picks(Learner):
    gain: float = 1.0

    def fit(self, data, generator):
        return self.gain * data[: self.units]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return (rng.laplace(size=(600, 12)) @ rng.normal(size=(12, 12)) + 5).reshape(600, 3, 4)


def few_steps(algo):
    return {"steps": 30} if "steps" in find_learner(algo).model_fields else {}


def fitted(algo, samples, **settings):
    return cortexrun.fit(algo, samples, units=6, **few_steps(algo), **settings)


@parametrize_with_checks([Cortex("kmeans", units=2, steps=5), Cortex("pca")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_learners_own_setting_finds_the_one_that_works():
    # The label is the sign of one source, which a penalty of 3 nearly always silences.
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(900, 4))
    pipeline = make_pipeline(Cortex("sparse-coding", units=4, steps=30), LogisticRegression())
    search = GridSearchCV(pipeline, {"cortex__penalty": [3.0, 0.1]}, cv=2, error_score="raise")
    search.fit(sources @ rng.normal(size=(4, 4)), sources[:, 0] > 0)
    assert search.best_estimator_[0].model_.settings["penalty"] == 0.1
    assert search.best_score_ > 0.9 > search.cv_results_["mean_test_score"][0]


def test_a_misspelt_parameter_is_refused(data):
    with pytest.raises(InputError, match="Did you mean --penalty"):
        Cortex("sparse-coding").set_params(penlty=1).fit(data[:, 0])


def test_a_table_keeps_its_index_and_gets_named_columns(data):
    table = pd.DataFrame(data[:, 0], columns=list("abcd"), index=np.arange(600) + 7)
    found = Cortex("pca", units=2).set_output(transform="pandas").fit_transform(table)
    assert list(found) == ["cortex0", "cortex1"]
    assert found.index.equals(table.index)


@pytest.mark.parametrize("algo", ["sparse-rbm", Picks, Picks(gain=2), FastICA(), "own.py:Own"])
def test_any_fitted_learner_travels_to_a_worker_and_back(data, algo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("from sklearn.decomposition import PCA as Own")
    settings = {"steps": 10} if algo == "sparse-rbm" else {}
    transformer = clone(Cortex(algo, units=3, **settings)).fit(data[:, 0])
    returned = pickle.loads(pickle.dumps(transformer))  # as joblib does
    assert np.array_equal(returned.transform(data[:, 1]), transformer.transform(data[:, 1]))


@pytest.mark.parametrize("algo", ALGOS)
def test_the_module_equals_transform_and_has_the_true_gradient(data, algo):
    model = fitted(algo, data)
    module, samples = model.as_module(), torch.tensor(data[:3], requires_grad=True)
    assert np.allclose(module(samples).detach(), model.transform(data[:3]), atol=1e-3)
    assert torch.autograd.gradcheck(module.double(), samples, fast_mode=True, atol=1e-3)


@pytest.mark.parametrize("algo", ["kmeans", "sparse-rbm"])
def test_the_module_leaves_no_weight_behind_when_it_moves(data, algo):
    responses = fitted(algo, data).as_module().to("meta")(torch.empty(5, 12, device="meta"))
    assert (responses.shape, responses.device.type) == ((5, 6), "meta")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("algo", ALGOS)
def test_transform_follows_its_input_to_cuda(data, algo):
    model = fitted(algo, data)
    responses = model.transform(torch.tensor(data, device="cuda"))
    assert responses.is_cuda
    assert np.allclose(responses.cpu(), model.transform(data), atol=1e-2)


def test_the_module_keeps_small_changes_on_a_large_mean(data):
    model = fitted("pca", data + 1e6)
    responses = model.as_module()(torch.tensor(data + 1e6))
    assert np.allclose(responses, model.transform(data + 1e6), atol=1e-4)


def test_the_modules_state_is_all_of_its_weights_and_its_own(data, tmp_path):
    model, other = (fitted("sparse-rbm", x) for x in (data, data[::2] * 3))
    save_file(model.as_module().state_dict(), tmp_path / "module.safetensors")
    module, before = copy.deepcopy(other.as_module()), other.transform(data)
    for target in (module, other.as_module()):
        target.load_state_dict(load_file(tmp_path / "module.safetensors"))
    assert np.allclose(module(torch.tensor(data)), model.transform(data), atol=1e-4)
    assert np.array_equal(other.transform(data), before)


def test_with_a_stride_each_place_gets_the_response_to_its_window(data):
    model, images = fitted("kmeans", data), torch.tensor(data).reshape(-1, 1, 9, 10)[:2]
    maps = model.as_module(stride=2)(images)
    assert maps.shape == (2, 6, 4, 4)
    assert np.allclose(maps[:, :, 1, 3], model.transform(images[:, 0, 2:5, 6:10]), atol=1e-4)


@pytest.mark.parametrize(
    ("stride", "shape", "message"),
    [
        (None, (2, 4, 6), "stride=1"),
        (1, (2, 9, 9), "images, 1, rows"),
        (0, (), "positive"),
        (1, (2, 1, 2, 9), "smaller"),
    ],
)
def test_the_module_refuses_other_shapes(data, stride, shape, message):
    with pytest.raises(InputError, match=message):
        fitted("pca", data).as_module(stride)(torch.ones(shape))


def test_samples_with_their_axes_swapped_are_refused(data):
    model, samples = fitted("pca", data), torch.tensor(data)
    for respond in (model.transform, model.as_module()):
        assert torch.equal(respond(samples[:, None]), respond(samples.flatten(1)))
        with pytest.raises(InputError, match="axes in that order"):
            respond(samples.mT)


def test_a_notebook_shows_a_result_and_its_model_and_writes_nothing(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cortexrun.run("toy")
    result.warnings.append("<script>")
    page = result._repr_html_()
    assert page.index(result.notes[0]) < page.index("Mean focus") < page.index("<img")
    assert not any(text in page for text in ("<script>", "<body", "href="))
    assert all(text in result.model._repr_html_() for text in ("12 units", "<img"))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def offered(toy, command, tmp_path, monkeypatch):
    """Return a function that gives what the shell would offer at the end of a line."""
    import argcomplete

    def complete(parser, **options):
        with (tmp_path / ".offered").open("w") as file:
            finder = argcomplete.CompletionFinder()
            # Its own debugging stream is descriptor 9, which is pytest's here.
            finder._init_debug_stream = lambda: setattr(argcomplete.io, "debug_stream", file)
            finder(parser, **options, output_stream=file, exit_method=sys.exit)

    def ask(line):
        variables = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        command()
        return set((tmp_path / ".offered").read_text().split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(argcomplete, "autocomplete", complete)
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    return ask


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sw", {"sweep"}),
        ("toy --dens", {"--density"}),
        ("toy --pen", set()),
        ("toy --algo sparse-coding --pen", {"--penalty"}),
        ("toy --algo sparse-r", {"sparse-rbm"}),
        ("toy --algo ow", {"own.py"}),
        ("toy --algo own.py:Own --unit", {"--units"}),
        ("toy --algo misspelt --seed 1 --unit", {"--units"}),
        ("toy --preset ", {"best", "paper"}),
        ("toy --device c", {"cpu", "cuda"}),
        ("toy --units ", set()),
        ("toy --cells o", {"own.py"}),
        ("measure ", {"toy", "other-toy"}),
        ("measure toy o", {"own.py"}),
        ("reproduce s", {"saxe2011"}),
    ],
)
def test_the_shell_completes(offered, line, expected, tmp_path):
    assert offered(f"cortex-run {line}") == expected
    assert not (tmp_path / "ran").exists()


def test_completing_loads_no_heavy_library(tmp_path):
    line, answer = "cortex-run sweep --sp", tmp_path / "answer"
    shell = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    shell |= {"_ARGCOMPLETE_STDOUT_FILENAME": str(answer)}
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from cortexrun.cli.main import main; main()",
    ]
    run = subprocess.run(command, env=os.environ | shell, capture_output=True, text=True)
    assert answer.read_text() == "--spread "
    assert not {"torch", "numpy", "pandas"} & set(run.stderr.split())
