"""Raw stimuli in, responses out: for stored runs of each sense, and for torch modules."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import cortexrun
from cortexrun import InputError
from cortexrun.toolkit import ModelSettings, combine, senses
from cortexrun_audio_a1 import gammatonegram

STORED = Path(__file__).parent / "stored" / "format-1"
RNG = np.random.default_rng(0)


def subject(sense, model, **settings):
    kind = combine(ModelSettings, [senses()[sense].presenter()], {})
    return kind(sense=sense, model=model, device="cpu", **settings).subject()


@pytest.mark.parametrize("folder", ["vision-rf", "plasticity/altered"])
def test_a_run_responds_to_an_image_as_to_the_samples_cut_from_it(folder):
    run = cortexrun.load(STORED / folder)
    images = RNG.random((2, 20, 28), np.float32)
    light = np.log(images[1] / images[1].mean() + 0.02)[4:12, 8:16]
    sample = (light - light.mean()) / np.sqrt(light.var() + 0.1**2)

    responses = run.respond(images)

    assert responses.shape == (2, 6, 4, 6)
    assert responses[1, :, 1, 2] == pytest.approx(run.model.transform(sample[None])[0], abs=1e-4)
    colour = torch.tensor(images)[:, None].expand(-1, 3, -1, -1)
    assert run.respond(colour).numpy() == pytest.approx(responses, abs=1e-3)


def test_a_run_hears_an_onset_in_its_own_frame_at_any_rate_and_level():
    run = cortexrun.load(STORED / "audio-a1")
    for rate, gain in [(44_100, 1.0), (22_050, 1e-3)]:
        wave = gain * RNG.normal(size=rate // 2) * (np.arange(rate // 2) > 0.205 * rate)
        drive = run.respond([wave], rate=rate, layer="drive")[0]
        assert drive.shape == (6, 50)
        assert np.argmax(np.abs(drive - drive[:, :1]).max(axis=0) > 0.05) == 20
    with pytest.raises(InputError, match="rate=44100"):
        run.respond(wave)


def test_a_plain_gammatonegram_is_refused_and_the_receptors_output_is_not():
    run, wave = cortexrun.load(STORED / "audio-a1"), 0.1 * RNG.normal(size=20_000)
    plain = gammatonegram(wave, 20_000, channels=16)
    with pytest.raises(InputError, match=r"result\.respond"):
        run.model.transform(np.stack([plain[:, start : start + 6] for start in range(50)]))
    heard = run.respond(wave, rate=20_000, layer="receptors")[..., 44:50]
    expected = run.respond(wave, rate=20_000)[..., 49]
    assert run.model.transform(heard) == pytest.approx(expected, abs=1e-5)
    assert run.model.transform(RNG.random((9, 16, 6))).shape == (9, 6)


def test_a_sense_with_no_presentation_says_that_it_cannot_respond(monkeypatch):
    monkeypatch.setattr(senses()["touch-s1"], "presentation", None)
    with pytest.raises(InputError, match="cannot be shown raw stimuli"):
        cortexrun.load(STORED / "touch-s1").respond(np.ones((1, 20, 20)))


def test_a_run_feels_maps_as_it_felt_those_that_it_learned_from():
    run = cortexrun.load(STORED / "touch-s1")
    dataset = run.sense().default_dataset(**run.settings)
    corpus = dataset.corpus("simulated-grasps")
    maps = dataset.draw(corpus, 30, 0).maps
    level = np.sqrt(np.square(maps).sum(axis=(1, 2)).mean())
    expected = run.model.transform(dataset.sample(corpus, 30, 0).values)
    assert run.respond(maps, level=level) == pytest.approx(expected, abs=1e-4)


def test_a_result_without_a_model_says_which_runs_have_one():
    with pytest.raises(InputError, match="normal"):
        cortexrun.load(STORED / "plasticity").respond(np.ones((1, 9, 9)))


class Mixed(nn.Module):
    """Maps with their channels first and last, tokens after a class token, and a vector."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 4, 4, stride=4), nn.BatchNorm2d(4)
        self.last, self.tokens, self.head = nn.Identity(), nn.Identity(), nn.Linear(4, 5)

    def forward(self, images):
        maps = self.norm(self.conv(images)).relu_()
        tokens = self.last(maps.movedim(1, 3)).flatten(1, 2)
        return self.head(self.tokens(torch.cat([tokens[:, :1] * 0, tokens], dim=1)).mean(dim=1))


def test_every_layout_of_a_layer_comes_back_as_maps_and_the_network_is_left_alone():
    network, images = Mixed(), torch.rand(3, 1, 16, 16)
    layers = ["norm", "last", "tokens", "output"]

    found = subject("vision-rf", network, layer=layers, side=16).respond(images)

    assert network.training
    assert not network.norm.running_mean.any()
    expected = network.eval().norm(network.conv(images)).detach()
    torch.testing.assert_close(found["norm"], expected)
    torch.testing.assert_close(found["last"], expected.relu())
    torch.testing.assert_close(found["tokens"], expected.relu())
    torch.testing.assert_close(found["output"][..., 0, 0], network(images).detach())


def test_the_untrained_twin_has_new_weights_and_statistics_that_fit_them():
    model = subject("vision-rf", Mixed(), layer=["norm"], side=16)
    twin, images = model.untrained(1), model.presentation.examples(32, 1)

    responses = twin.respond(images)["norm"]

    assert not torch.allclose(twin.network.conv.weight, model.network.conv.weight)
    assert responses.mean(dim=(0, 2, 3)) == pytest.approx(0, abs=0.01)
    assert responses.std(dim=(0, 2, 3)) == pytest.approx(1, abs=0.02)
    torch.testing.assert_close(model.untrained(1).respond(images)["norm"], responses)


def test_time_is_found_wherever_a_recurrent_layer_puts_it():
    class Listener(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(400, 5)

        def forward(self, waves):
            return self.gru(waves.unfold(1, 400, 400).transpose(0, 1))

    model = subject("audio-a1", Listener(), layer=["gru"], rate=2000)
    assert model.respond(RNG.normal(size=(3, 8000)), rate=4000)["gru"].shape == (3, 5, 10)


@pytest.mark.parametrize(
    ("sense", "model", "layer", "message"),
    [
        ("vision-rf", Mixed(), "nrom", "Try norm"),
        ("audio-a1", Mixed(), "conv", "failed on raw stimuli"),
        ("audio-a1", STORED / "vision-rf", "rate", "is a run of vision-rf"),
        ("vision-rf", STORED / "vision-rf", "conv", "receptors, drive, rate, code"),
    ],
)
def test_a_wrong_model_or_layer_is_refused(sense, model, layer, message):
    with pytest.raises(InputError, match=message):
        subject(sense, model, layer=[layer])
