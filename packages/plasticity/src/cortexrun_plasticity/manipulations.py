"""The manipulations of Saxe et al. (2011), and the base class of a user's own."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Literal

from pydantic import Field

from cortexrun import Alteration, Component, InputError, Sense, Stimulus
from cortexrun.lazy import np
from cortexrun.toolkit import Fusible, TrainingSet, file_of, load_from_file
from cortexrun_plasticity import readouts
from cortexrun_plasticity.readouts import Readout
from cortexrun_plasticity.training_sets import mixture

_RAMP_S = 0.005  # of a pulse's start and end, which would otherwise click at every frequency


class Manipulation(Component):
    """A change to what one sense experiences, and the read-out of its effect."""

    sense: ClassVar[str]
    usual_share: ClassVar[float] = 1.0
    """The default of --share."""
    citation: ClassVar[str] = ""

    @abstractmethod
    def training_set(self, sense: Sense, share: float) -> TrainingSet:
        """Return the sense's stimuli, with a share of the samples altered."""

    @abstractmethod
    def readout(self, geometry: Mapping[str, Any]) -> Readout:
        """Return the histogram to compare, given the geometry of the sense's samples."""


class Rearing(Manipulation, Alteration):
    """A manipulation of each raw stimulus. Set `sense`, and write `apply` and `readout`."""

    def training_set(self, sense: Sense, share: float) -> TrainingSet:
        return sense.training_set(self, share)


class Goggles(Rearing):
    """Goggles that pass one orientation, simulated after Hsu and Dayan (2007)."""

    name = "goggle"
    sense = "vision-rf"
    usual_share = 0.9
    citation = "Goggle rearing: Tanaka et al. (2006), in kittens; Hsu and Dayan (2007)."

    goggle_deg: float = Field(
        default=90,
        ge=0,
        le=180,
        description="Stripes that pass: 0 horizontal, 90 vertical, anticlockwise.",
    )
    goggle_width_deg: float = Field(
        default=2, ge=0.1, le=90, description="SD of the orientations that pass."
    )
    goggle_blur_px: float = Field(
        default=0.5, ge=0, le=100, description="SD of the Gaussian blur that follows."
    )
    match_contrast: bool = Field(
        default=True, description="Give each filtered image the RMS contrast that it had before."
    )

    def apply(self, stimulus: Stimulus, rng: np.random.Generator) -> Stimulus:
        image = stimulus.values
        down, right = np.fft.fftfreq(image.shape[0])[:, None], np.fft.rfftfreq(image.shape[1])
        stripes_deg = np.degrees(np.arctan2(-down, right)) + 90
        away_deg = (stripes_deg - self.goggle_deg + 90) % 180 - 90
        gain = np.exp(
            -0.5 * (away_deg / self.goggle_width_deg) ** 2
            - 2 * (np.pi * self.goggle_blur_px) ** 2 * (down**2 + right**2)
        )
        mean = image.mean(dtype=float)
        pattern = np.fft.irfft2(np.fft.rfft2(image - mean) * gain, s=image.shape)
        # An image with nothing but rounding error at this orientation stays blank.
        if self.match_contrast and pattern.std() > 1e-5 * image.std():
            pattern *= image.std() / pattern.std()
        # Light cannot be negative. An image that is already signed has no such floor.
        floor = 0 if image.min() >= 0 else -np.inf
        return replace(stimulus, values=np.maximum(mean + pattern, floor).astype(np.float32))

    def readout(self, geometry: Mapping[str, Any]) -> Readout:
        return readouts.orientation(self.goggle_deg)


class Tone(Rearing):
    """A pulsed, amplitude-modulated tone, added to the sounds before the cochlea."""

    name = "tone"
    sense = "audio-a1"
    citation = "Pulsed-tone rearing: de Villers-Sidani et al. (2007), in rats."

    tone_hz: float = Field(default=4000, gt=0, description="Frequency of the tone.")
    tone_db: float = Field(
        default=10,
        ge=-100,
        le=60,
        description="Mean amplitude during a pulse, against the corpus's mean amplitude.",
    )
    modulation_hz: float = Field(default=40, gt=0, description="Rate of amplitude modulation.")
    modulation_depth: float = Field(default=1, ge=0, le=1, description="Its depth; 0 for none.")
    pulse_ms: float = Field(default=250, ge=10, description="Length of a pulse.")
    gap_ms: float = Field(default=500, ge=0, description="Time between pulses; 0 for none.")

    def apply(self, stimulus: Stimulus, rng: np.random.Generator) -> Stimulus:
        rate = stimulus.info["rate"]
        if self.tone_hz + self.modulation_hz >= rate / 2:
            raise InputError(
                f"--tone-hz {self.tone_hz:g}: with its modulation, the tone must stay below "
                f"{rate / 2:g} Hz, half the sampling rate. Lower it."
            )
        time = stimulus.info["start_s"] + np.arange(len(stimulus.values)) / rate
        since, gate = time, np.ones(1)
        if self.gap_ms:
            since = time % ((self.pulse_ms + self.gap_ms) / 1000)
            gate = np.clip(np.minimum(since, self.pulse_ms / 1000 - since) / _RAMP_S, 0, 1)
        envelope = gate * (1 - self.modulation_depth * _cosine(self.modulation_hz * since))
        amplitude = 10 ** (self.tone_db / 20) * np.pi / 2  # the mean of |cos| is 2 / pi
        tone = amplitude * envelope * _cosine(self.tone_hz * time)
        return replace(stimulus, values=(stimulus.values + tone).astype(np.float32))

    def readout(self, geometry: Mapping[str, Any]) -> Readout:
        return readouts.best_frequency(geometry, self.tone_hz)


def _cosine(cycles: np.ndarray) -> np.ndarray:
    """Return cos(2 pi cycles), in single precision once whole cycles are gone, for speed."""
    return np.cos((2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32))


class Syndactyly(Manipulation):
    """Two adjacent digits joined, so that they grasp as one."""

    name = "syndactyly"
    sense = "touch-s1"
    citation = "Digital syndactyly: Allard et al. (1991), in owl monkeys."

    digits: Literal["1-2", "2-3", "3-4", "4-5"] = Field(
        default="3-4", description="The digits that are joined; 1 is the thumb."
    )

    def training_set(self, sense: Sense, share: float) -> TrainingSet:
        # Joining digits changes how a hand grasps, which no change to a finished map can imitate.
        normal = sense.training_set()
        if not isinstance(hand := normal.dataset, Fusible):
            raise InputError(f"{sense.name} simulates no hand, so no digits can be joined.")
        if hand.fused_digits():
            raise InputError("--fused would join digits in normal rearing too. Use --digits.")
        if own := [x.source.name for x in normal.corpora if not x.source.simulated]:
            raise InputError(
                f"--data {own[0]}: only the simulated hand's digits can be joined. Give grasps "
                "that were made with the digits joined as --altered-data."
            )
        fused = hand.fusing(*map(int, self.digits.split("-")))
        return mixture(normal, replace(normal, dataset=fused), share)

    def readout(self, geometry: Mapping[str, Any]) -> Readout:
        return readouts.digit_pairs(geometry, self.digits)


BUILT_IN: dict[str, type[Manipulation]] = {x.name: x for x in (Goggles, Tone, Syndactyly)}


def find(name: str) -> type[Manipulation]:
    """Return the manipulation that `--rearing` names."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if not file_of(name):
        raise InputError(f"--rearing {name}: choose {', '.join(BUILT_IN)}, or my_file.py:Name.")
    kind = load_from_file(name, "--rearing")
    if not (isinstance(kind, type) and issubclass(kind, Manipulation)):
        raise InputError(f"--rearing {name} is not a subclass of cortexrun_plasticity.Rearing.")
    lacking = sorted(kind.__abstractmethods__) + ["sense"] * (not hasattr(kind, "sense"))
    if lacking:
        raise InputError(f"--rearing {name} lacks {' and '.join(lacking)}. Define it in the class.")
    return _named(kind, name)


@cache
def _named(kind: type[Manipulation], name: str) -> type[Manipulation]:
    """Call a user's class by its flag, so that it is never taken for the one it inherits from."""
    namespace = {"name": name, "__module__": kind.__module__, "__doc__": inspect.getdoc(kind)}
    return type(kind.__name__, (kind,), namespace)
