"""NS1: 119 units of ferret A1, each played 20 natural sounds of 5 s, 20 times."""

from pathlib import Path

import numpy as np

from cortexrun import Source
from cortexrun.toolkit import Neurons, SpikeTimes, Stimuli, digest, download_all
from cortexrun_audio_a1.recordings import SoundFile

CITATION = (
    "Harper, Schoppe, Willmore, Cui, Schnupp and King (2016). PLoS Comput. Biol. "
    "doi:10.1371/journal.pcbi.1005113. Rahman et al. (2019). doi:10.1371/journal.pcbi.1006618."
)
# The authors' archive at osf.io/ayw2p has no known checksum. This copy of its files is pinned.
ADDRESS = (
    "https://raw.githubusercontent.com/urancon/deepSTRF/8f2a3593f84a82f3ef1a5be96c08948f82064a2c"
    "/datasets/NS1_DRC/primary%20data%20processing"
)
CHECKSUMS = {
    "metadata": "fb19b471ac7c413c6695e6365f6fe8da0f31b44ba25fcfa5e8d85cb5c4f4af23",
    "units": "1dac38f57cf1385cfa917f9654b7d13828099f6d29a442c8eccbc87c5dc46839",
    "sounds": "fbd65b3b8cd6d8b59154b1dc22777854a80ccfe2476658d438bd9637a5d838fc",
}
RATE_HZ = 48_828.125  # the files' headers round it down
DURATION_MS = 5000
SOUNDS = tuple(
    (source, number) for source, count in ((1, 12), (2, 8)) for number in range(1, count + 1)
)
"""Each sound's source and its number there, as the units' files give them."""


def sound_path(source: int, number: int) -> str:
    """Return where a sound lies in the release."""
    name = f"source.{source}.sound.0.snr.0.token.0.fw.{3 - source}.frozen.{number}"
    return f"spikesandwav/SH.En.C/{name}"


def fetch(bin_ms: float) -> Neurons:
    """Download the set once, and count its spikes."""
    from scipy.io import loadmat

    def files(part: str, paths: list[str]) -> list[Path]:
        return download_all(ADDRESS, paths, CHECKSUMS[part], "ns1")

    (metadata,) = files("metadata", ["MetadataSHEnCneurons.mat"])
    listed = np.atleast_1d(loadmat(metadata, squeeze_me=True, struct_as_record=False)["neuron"])
    units = files("units", [f"spikesandwav/{unit.path}" for unit in listed])
    sounds = files("sounds", [sound_path(*sound) for sound in SOUNDS])
    waves = [np.concatenate([x.values for x in SoundFile(file).source()]) for file in sounds]
    stimuli = Stimuli(waves, [file.name for file in sounds], RATE_HZ)
    source = Source(name="ns1", checksum=digest(CHECKSUMS), citation=CITATION)
    counts = [read_unit(file, bin_ms) for file in units]
    return Neurons(
        stimuli, counts, [str(x) for x in range(len(units))], [source], bin_ms, range(len(SOUNDS))
    )


def read_unit(path: Path, bin_ms: float) -> np.ndarray:
    """Return a released unit's counts, (sounds, repeats, bins)."""
    from scipy.io import loadmat

    shown: list[int] = []
    times: list[np.ndarray] = []
    for one in loadmat(path, squeeze_me=True, struct_as_record=False)["data"].set:
        if (sound := (one.stim_params.Source, one.stim_params.StimID)) in SOUNDS:
            times += [np.atleast_1d(repeat.t) for repeat in np.atleast_1d(one.repeats)]
            shown += [SOUNDS.index(sound)] * (len(times) - len(shown))
    spikes = SpikeTimes.of_one(times, shown)
    return spikes.counts(len(SOUNDS), 0, bin_ms, int(DURATION_MS / bin_ms))[0]
