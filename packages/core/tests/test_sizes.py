"""Memory follows the data, and input past a limit is refused before any work."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cortexrun
from cortexrun import InputError
from cortexrun.interfaces.experiment import build
from cortexrun.senses import field_files


class Largest(TorchDispatchMode):
    """Notes the most values that any operation's result holds."""

    values = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if torch.is_tensor(result):
            self.values = max(self.values, result.untyped_storage().nbytes() // result.itemsize)
        return result


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algo", ["kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm"])
def test_no_learner_holds_a_response_of_every_unit_to_every_sample(algo):
    samples, units = 200_000, 250
    data = np.random.default_rng(0).laplace(size=(samples, 4)).astype(np.float32)
    with Largest() as largest:
        cortexrun.fit(algo, data, units=units, steps=2, device="cpu")
    assert data.size <= largest.values < samples * units / 4


@pytest.mark.parametrize(
    ("name", "limit"), [("units", 20_000), ("samples", 10_000_000), ("components", 16_384)]
)
def test_a_setting_is_taken_up_to_its_limit(toy, name, limit):
    assert getattr(build("toy", {"algo": "kmeans", name: limit}), name) == limit
    with pytest.raises(InputError, match=f"--{name} .*{limit}"):
        build("toy", {"algo": "kmeans", name: limit + 1})


@pytest.mark.parametrize(("name", "limit"), [("MAX_UNITS", 5), ("MAX_FIELD_VALUES", 60)])
def test_fields_are_measured_up_to_their_limit(toy, tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(field_files, name, limit)
    np.save(file := tmp_path / "a.npy", np.ones((5, 3, 4)))
    assert len(cortexrun.run("measure", sense="toy", file=file).fields) == 5
    np.save(file, np.ones((6, 3, 4)))
    with pytest.raises(InputError, match="the limit is"):
        cortexrun.run("measure", sense="toy", file=file)
