"""Simulated corpora: the offline stand-ins for recordings of nature and of speech.

Their free parameters, in `data/soundscape.json`, are fitted to the statistics of real recordings
by `tools/calibrate_soundscape.py`. No physiology enters the fit.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from cortexrun_audio_a1.soundscape import nature, speech
from cortexrun_audio_a1.soundscape.synthesis import BASE_RATE, Synthesiser
from cortexrun_audio_a1.waveforms import Block, Clip

SCENES = {"simulated-nature": nature.scene, "simulated-speech": speech.scene}
CLIPS = 120


@dataclass(frozen=True)
class SimulatedClip(Clip):
    """Clip number `index` of a simulated corpus, made anew each time it is played."""

    corpus: str
    seed: int
    index: int
    parameters: Mapping[str, float]
    rate: int

    @property
    def name(self) -> str:
        return f"{self.corpus}/{self.index}"

    def source(self) -> Iterator[Block]:
        rng = np.random.default_rng([self.seed, list(SCENES).index(self.corpus), self.index])
        synth = Synthesiser(rng, self.rate)
        spectra = SCENES[self.corpus](self.index, self.parameters, synth)
        yield Block(synth.overlap_add(spectra * synth.equaliser(self.parameters)), self.rate)


def calibrated_parameters(corpus: str) -> dict[str, float]:
    """Return the fitted parameters of one simulated corpus."""
    text = files("cortexrun_audio_a1").joinpath("data/soundscape.json").read_text("utf-8")
    return json.loads(text)[corpus]


def simulate(
    corpus: str,
    seed: int,
    clips: int = CLIPS,
    parameters: Mapping[str, float] | None = None,
    high_hz: float = 8000,
) -> list[SimulatedClip]:
    """Return five-second clips of `simulated-nature` or `simulated-speech` that reach `high_hz`."""
    parameters = parameters or calibrated_parameters(corpus)
    rate = BASE_RATE * math.ceil(2 * high_hz / BASE_RATE)
    return [SimulatedClip(corpus, seed, index, parameters, rate) for index in range(clips)]
