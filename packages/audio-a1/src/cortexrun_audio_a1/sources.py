"""What `--data` can name: simulated corpora, sets to download, folders and files."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from cortexrun import Corpus, InputError, Source
from cortexrun.files import download, file_corpus, find_files, user_path
from cortexrun.toolkit import Entry, cached, code_checksum, in_threads

if TYPE_CHECKING:
    from cortexrun_audio_a1.waveforms import Clip

SIMULATED = ("simulated-nature", "simulated-speech")
SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd"}
    | {".sph", ".nist", ".wv1", ".wv2", ".voc", ".sox", ".flac", ".wv", ".ape", ".tta", ".shn"}
    | {".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".mpga", ".m4a", ".m4b", ".aac", ".wma"}
    | {".amr", ".3ga", ".ac3", ".mka", ".weba", ".webm", ".mp4", ".3gp"}
)
_CONVERT = "Convert it to WAV or FLAC with its maker's software, or move it out of the folder."
REFUSED = dict.fromkeys((".wac", ".w4v", ".sud", ".dss", ".ds2", ".m4p", ".pcm"), _CONVERT)
# The simulated speech imitates recordings made at 16 kHz, and the simulated nature ones at 44.1.
_SIMULATED_TOP_HZ = {"simulated-nature": 24_000, "simulated-speech": 10_000}


class NamedSet(NamedTuple):
    """A public set of recordings."""

    url: str
    known_hash: str | None
    citation: str


NAMED_SETS = {
    # GitHub's archives have no fixed checksum; the commit in the address pins the content.
    "esc10": NamedSet(
        "https://github.com/karolpiczak/ESC-10/archive/553c8f1743b9dba6b282e1323c3ca8fa76923448.zip",
        None,
        "Piczak (2015). ESC: Dataset for environmental sound classification. ACM Multimedia. "
        "doi:10.1145/2733373.2806390. CC BY 3.0.",
    ),
    "librispeech": NamedSet(
        "https://www.openslr.org/resources/31/dev-clean-2.tar.gz",
        "md5:6d7ab67ac6a1d2c993d050e16d61080d",
        "Panayotov, Chen, Povey and Khudanpur (2015). Librispeech: an ASR corpus based on public "
        "domain audio books. ICASSP. CC BY 4.0.",
    ),
}


def resolve(source: str) -> Corpus:
    """Return the corpus that `source` names. `./esc10` is a folder, and `esc10` the named set."""
    if source in SIMULATED:
        package = files("cortexrun_audio_a1")
        recipe = [package / "data/soundscape.json", *(package / "soundscape").iterdir()]
        content = b"".join(sorted(file.read_bytes() for file in recipe if file.is_file()))
        checksum = hashlib.sha256(source.encode() + content).hexdigest()
        return Corpus(Source(name=source, checksum=checksum, simulated=True))
    if source in NAMED_SETS:
        url, known_hash, citation = NAMED_SETS[source]
        folder = download(url, known_hash, source, unpack=True)
        return file_corpus(source, find_files(folder, SUFFIXES, "recordings"), citation)
    path = user_path(source)
    if not source or not path.exists():
        raise InputError(
            f"--data {source} does not exist. Give a folder of recordings, a file, or one of "
            f"{', '.join([*SIMULATED, *NAMED_SETS])}."
        )
    return file_corpus(source, find_files(path, SUFFIXES, "recordings", REFUSED))


def require_reach(corpus: Corpus, top_hz: float) -> None:
    """Refuse a corpus with a bad header, or with sound that cannot reach a channel at `top_hz`."""
    name = corpus.source.name
    if corpus.source.simulated:
        if top_hz >= (limit := _SIMULATED_TOP_HZ[name]):
            others = [other for other, hz in _SIMULATED_TOP_HZ.items() if hz > top_hz]
            raise InputError(
                f"{name} holds nothing above {limit} Hz. Set --high-hz {limit} or less, or give "
                f"--data {' or '.join([*others, 'recordings that reach higher'])}."
            )
        return

    def read_rates() -> Entry:
        from cortexrun_audio_a1.recordings import SoundFile

        return {}, in_threads(lambda path: SoundFile(path).rate(), corpus.files, f"Checking {name}")

    _, rates = cached(["rates", code_checksum(NamedSet), corpus.source.checksum], read_rates)
    if (rate := min(rates)) <= 2 * top_hz:
        others_too = sum(other <= 2 * top_hz for other in rates) - 1
        raise InputError(
            f"{corpus.files[rates.index(rate)]} is sampled at {rate} Hz, so it holds nothing above "
            f"{rate / 2:g} Hz, but the top channel lies at {top_hz:.0f} Hz. Set --high-hz "
            f"{rate / 2:g}, or leave out this file"
            + (f" and the {others_too:,} others whose rate is too low." if others_too else ".")
        )


def clips(corpus: Corpus, seed: int, high_hz: float) -> Sequence[Clip]:
    """Return a corpus's clips. A simulator makes them from `seed`, to reach `high_hz`."""
    if corpus.source.simulated:
        from cortexrun_audio_a1.soundscape import simulate

        name = corpus.source.name
        return simulate(name, seed, high_hz=min(high_hz, _SIMULATED_TOP_HZ[name]))
    from cortexrun_audio_a1.recordings import SoundFile

    return [SoundFile(path) for path in corpus.files]
