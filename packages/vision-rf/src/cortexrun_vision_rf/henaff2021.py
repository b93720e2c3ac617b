"""Henaff et al. (2021): units of macaque V1, each shown 440 frames of ten natural videos."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from cortexrun import Source
from cortexrun.toolkit import Neurons, Stimuli, block_means, digest, download_all
from cortexrun_vision_rf.images import read_images

CITATION = (
    "Henaff, Bai, Charlton, Nauhaus, Simoncelli and Goris (2021). Primary visual cortex "
    "straightens natural video trajectories. Nat. Commun. 12:5982."
)
# The authors' release is doi:10.17605/OSF.IO/VF2XK. These copies of its files are pinned.
ADDRESSES = {
    "recordings": "https://raw.githubusercontent.com/wongyoJung/"
    "Primary-visual-cortex-straightens-natural-video-trajectories/"
    "2e5e06035615ad9bdab698cd83c5417ab50ddb63/V1_responses",
    "frames": "https://raw.githubusercontent.com/olivierhenaff/neural-straightening/"
    "63d157dc85b334b63b84246c1fdc81614f9629f3/images/acute/stimulus_fullfield",
}
CHECKSUMS = {
    "recordings": "f4efc38e8004534b3d83094bf206b2f5894b8ce9b2c94eba92858c8279a55392",
    "frames": "543fd9d676184b138cc7fb95836f272487a9c3f2779de26652a5d13e4e3ad4a5",
}
RECORDINGS = ("ay2_u003", "ay3_u001", "ay3_u002", "ay4_u001", "ay4_u005", "ay4_u006", "ay5_u005")
"""Those that the authors analyse, of the nine released."""
SHRINK = 4  # from 512 pixels a side
_CATEGORIES = ("natural", "synthetic", "contrast")


class Frame(NamedTuple):
    """Where an image lies in the experiment. Zooms, movies and frames count from 1."""

    zoom: int
    category: str
    movie: int
    frame: int

    @property
    def path(self) -> str:
        """Where it lies in the release."""
        return f"stimSelected-zoom{self.zoom}x/movie{self.movie}/{self.category}{self.frame:02}.png"


# A synthetic or contrast sequence shares its end frames with the natural one, which has them.
FRAMES = tuple(
    Frame(zoom, category, movie, frame)
    for zoom, category, movies, frames in (
        (1, "natural", range(1, 11), range(1, 12)),
        (1, "synthetic", range(1, 11), range(2, 11)),
        (1, "contrast", (2, 4, 7, 10), range(1, 11)),
        (2, "natural", range(1, 11), range(1, 12)),
        (2, "synthetic", range(1, 11), range(2, 11)),
    )
    for movie in movies
    for frame in frames
)


def fetch() -> Neurons:
    """Download the set once. Frames of one movie are a group."""

    def files(part: str, paths: list[str]) -> list[Path]:
        return download_all(ADDRESSES[part], paths, CHECKSUMS[part], "henaff2021")

    recordings = files("recordings", [f"{name}_image_sequences.mat" for name in RECORDINGS])
    paths = [frame.path for frame in FRAMES]
    images = [read_frame(file)[None] / np.float32(255) for file in files("frames", paths)]
    units = {
        f"{name} {index}": counts[..., None]
        for name, file in zip(RECORDINGS, recordings, strict=True)
        for index, counts in enumerate(read_recording(file))
    }
    source = Source(name="henaff2021", checksum=digest(CHECKSUMS), citation=CITATION)
    movies = [frame.movie for frame in FRAMES]
    return Neurons(
        Stimuli(images, paths), list(units.values()), list(units), [source], None, movies
    )


def read_frame(path: Path) -> np.ndarray:
    """Return a released frame in grey levels, (128, 128)."""
    return np.rint(block_means(next(read_images(path)), SHRINK))


def read_recording(path: Path) -> np.ndarray:
    """Return a released recording's counts, (units, images, repeats), NaN for a missing trial."""
    with h5py.File(path) as file:
        counts = file["naturalStruct/sortedResponses"][()].T
    places = [(x.zoom - 1, _CATEGORIES.index(x.category), x.movie - 1, x.frame - 1) for x in FRAMES]
    return np.stack([counts[place] for place in places], axis=1).astype(np.float32)
