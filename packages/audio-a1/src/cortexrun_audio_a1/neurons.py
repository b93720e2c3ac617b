"""Where `predict audio-a1` finds neurons: a lab's sounds, the set NS1, or a simulation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun import InputError
from cortexrun.arrays import SUFFIXES, read_array
from cortexrun.files import find_files
from cortexrun.lazy import np
from cortexrun.toolkit import Neurons, NeuronSource, Receptors, Stimuli, in_threads
from cortexrun_audio_a1 import sources
from cortexrun_audio_a1.speaker import Ear


class AuditoryNeurons(NeuronSource):
    """Neurons that were played sounds."""

    name = "auditory-neurons"
    named = {"ns1": {"bin_ms": 5.0, "smooth_ms": 21.0}}
    fields_figure = "a1-fields"

    stimuli_rate: float | None = Field(
        default=None, ge=100, le=2_000_000, description="Sampling rate of an array of sounds, Hz."
    )
    stimuli_variable: str | None = Field(
        default=None, description="The array of sounds to read, if its file holds several."
    )

    def fetch(self, name: str, bin_ms: float | None) -> Neurons:
        from cortexrun_audio_a1 import ns1

        return ns1.fetch(bin_ms or 5)

    def simulate(self, bin_ms: float | None) -> Neurons:
        from cortexrun_audio_a1 import planted

        return planted.population(bin_ms or 10)

    def stimulus_files(self, path: Path) -> list[Path]:
        return find_files(path, sources.SUFFIXES, "sounds", sources.REFUSED)

    def read_stimuli(self, files: Sequence[Path]) -> Stimuli:
        if files[0].suffix.lower() in SUFFIXES:
            return self._from_array(files[0])
        from cortexrun_audio_a1.recordings import SoundFile

        rate = max(SoundFile(file).rate() for file in files)
        waves = in_threads(lambda x: np.concatenate([*SoundFile(x).blocks(rate)]), files, "Reading")
        return Stimuli(waves, [file.name for file in files], self.stimuli_rate or rate)

    def geometry(self, receptors: Receptors, bin_ms: float | None) -> dict[str, Any]:
        assert isinstance(receptors, Ear)
        assert bin_ms
        centres_hz = receptors.dataset.cochlea().centres_hz
        return {"centres_hz": list(centres_hz), "frame_s": bin_ms / 1000}

    def _from_array(self, path: Path) -> Stimuli:
        """Read (sounds, samples) or its transpose, in which NaN follows the shorter sounds."""
        from cortexrun_audio_a1.speaker import as_waves

        if not self.stimuli_rate:
            raise InputError(f"{path} does not say how it was sampled. Give --stimuli-rate in Hz.")
        array = read_array(path, self.stimuli_variable)
        if array.ndim != 2:
            raise InputError(f"{path} has shape {array.shape}. Save waveforms, (sounds, samples).")
        array = array.T if len(array) > array.shape[1] else array
        lengths = array.shape[1] - np.isfinite(array)[:, ::-1].argmax(axis=1)
        stack = as_waves([wave[:length] for wave, length in zip(array, lengths, strict=True)])
        waves = [wave[:length] for wave, length in zip(stack, lengths, strict=True)]
        return Stimuli(waves, [f"#{index}" for index in range(len(waves))], self.stimuli_rate)
