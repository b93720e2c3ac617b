"""Contact maps: simulated, from photographs of a powdered glove, or from arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from cortexrun import (
    Alteration,
    Corpus,
    Dataset,
    InputError,
    Recording,
    Samples,
    Source,
    Stimulus,
)
from cortexrun.arrays import SUFFIXES as ARRAYS
from cortexrun.files import checksum, user_path
from cortexrun.lazy import np
from cortexrun_touch_s1.physiology import MACFARLANE
from cortexrun_touch_s1.settings import MapSettings, SkinSettings

if TYPE_CHECKING:
    from cortexrun_touch_s1.sources import Drawn

SIMULATED = "simulated-grasps"
PAPER_GRASPS = 1248
SIMULATOR_FILES = ("contact.py", "grips.py", "hand.py", "objects.py", "simulate.py")
SEMI_SATURATION = 0.1  # of the normalisation, as a share of the maps' root mean square length


@dataclass(frozen=True)
class GlovePhotographs(Corpus):
    """Photographs of grasps, and apart from them the one of the clean glove."""

    neutral: Path = Path()


class RecordedFields(SkinSettings, Recording):
    """Tactile receptive fields recorded, or learned, elsewhere."""

    name = "recorded-touch"
    localised = True

    sign: Literal["as-given", "peak"] = Field(
        "as-given",
        description="Positive values excite. For fields of arbitrary sign, `peak` turns each so "
        "that its strongest pixel does.",
    )

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        from cortexrun_touch_s1.arrays import choose_layout

        layout = choose_layout(values, self.layout, self.mm_per_px)
        if self.sign == "peak":
            skin = values[:, layout.mask]
            values = np.where(
                (skin.max(axis=1) < -skin.min(axis=1))[:, None, None], -values, values
            )
        return values, layout.geometry()

    def require_alike(self, shapes: Sequence[tuple[int, ...]]) -> None:
        if self.layout and len(shapes) > 1:
            raise InputError(
                f"--layout labels one size of map, but the maps are {shapes[0]} to {shapes[-1]}. "
                "Save maps of one size, or leave it out."
            )


class ContactMaps(MapSettings, Dataset):
    """Where grasped objects touch the hand: simulated, photographed, or from a tactile glove."""

    name = "contact-maps"
    names: ClassVar[tuple[str, ...]] = (SIMULATED,)

    normalise: bool = Field(
        False,
        description="Divide each map, less its sensors' resting level, by its length, so that a "
        "pinch counts as much as a grasp with the whole hand.",
    )

    def corpus(self, source: str) -> Corpus:
        if source == SIMULATED:
            if self.layout or self.mm_per_px:
                raise InputError(
                    f"--layout and --mm-per-px describe your own maps, not {SIMULATED}. "
                    "Leave them out; --map-size sets the simulated pixel."
                )
            code = checksum(Path(__file__).with_name(name) for name in SIMULATOR_FILES)
            return Corpus(Source(name=source, checksum=code, simulated=True, citation=MACFARLANE))
        if self.fused != "none":
            raise InputError(
                f"--fused changes only {SIMULATED}, not {source}. Leave it out, and give grasps "
                "that were made with the digits joined."
            )
        from cortexrun.images import find_images

        found = find_images(Path(source), "glove photographs or arrays")
        found = [file for file in found if not _same_file(file, self.layout)]
        photographs = [file for file in found if file.suffix.lower() not in ARRAYS]
        if not found or 0 < len(photographs) < len(found):
            raise InputError(
                f"{source} must hold either photographs or arrays of maps. "
                "Give the array file itself, or a folder with only one kind."
            )
        layout = [self.layout] if self.layout else []
        if not photographs:
            return Corpus(Source(name=source, checksum=checksum(found + layout)), tuple(found))
        neutral, *grasps = self._neutral_first(source, photographs)
        content = checksum([neutral, *grasps, *layout])
        return GlovePhotographs(Source(name=source, checksum=content), tuple(grasps), neutral)

    def fusing(self, first: int, second: int) -> ContactMaps:
        """Return the same dataset with two adjacent digits joined; 1 is the thumb."""
        return self.build(self.settings() | {"fused": f"{first}-{second}"})

    def planned(self, corpus: Corpus, count: int) -> tuple[int, tuple[int, int]] | None:
        shape = self.map_size, self.map_size
        if isinstance(corpus, GlovePhotographs):
            return min(count, len(corpus.files)), shape
        return None if corpus.files else (count, shape)

    def stimuli(self, corpus: Corpus, seed: int) -> Iterator[Stimulus]:
        yield from _stimuli(corpus, self.draw(corpus, None, seed))

    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        drawn = self.draw(corpus, count, seed)
        if self.normalise and drawn.resting is not None:  # whitening alone would take it away
            drawn = replace(drawn, maps=drawn.maps - drawn.resting)
        if alteration is not None:
            rng = np.random.default_rng([seed, 1])
            altered = [alteration.apply(each, rng).values for each in _stimuli(corpus, drawn)]
            drawn = replace(drawn, maps=np.stack(altered).astype(np.float32))
        counts = {"grasps": len(drawn.maps), "grasps_available": drawn.available}
        warnings = drawn.warnings
        if drawn.available > len(drawn.maps):
            warnings += (
                f"{len(drawn.maps):,} of the {drawn.available:,} maps in {corpus.source.name} "
                "were drawn. Raise --samples to use more.",
            )
        if self.normalise:
            normalise(drawn.maps)
        return Samples(drawn.maps, drawn.layout.geometry(), counts, warnings)

    def draw(self, corpus: Corpus, count: int | None, seed: int) -> Drawn:
        """Simulate `count` maps, or choose that many of a corpus's, in order; None takes all."""
        from cortexrun_touch_s1 import sources

        if not corpus.files:
            return sources.simulated(self, count or PAPER_GRASPS, seed)
        if isinstance(corpus, GlovePhotographs):
            return sources.from_photographs(self, corpus.files, corpus.neutral, count, seed)
        return sources.from_arrays(self, corpus.files, count, seed)

    def _neutral_first(self, source: str, photographs: list[Path]) -> list[Path]:
        named = [file for file in photographs if "neutral" in file.stem.lower()]
        if self.neutral is None and len(named) != 1:
            raise InputError(
                f"{source} has {len(named)} photographs with `neutral` in their name. "
                "Give the photograph of the clean glove as --neutral."
            )
        neutral = user_path(self.neutral or named[0])
        grasps = [f for f in photographs if f not in named and not _same_file(f, neutral)]
        if not grasps:
            raise InputError(f"{source} holds only the clean glove. Add photographs of grasps.")
        return [neutral, *grasps]


def normalise(maps: np.ndarray) -> None:
    """Scale maps (maps, rows, columns) to about unit length in place; faint ones stay faint."""
    energy = np.einsum("nij,nij->n", maps, maps).astype(float)
    length = np.sqrt(energy + SEMI_SATURATION**2 * energy.mean())
    maps /= np.where(length > 0, length, 1).astype(np.float32)[:, None, None]


def _same_file(first: Path, second: Path | None) -> bool:
    return second is not None and first.resolve() == user_path(second).resolve()


def _stimuli(corpus: Corpus, drawn: Drawn) -> Iterator[Stimulus]:
    geometry = drawn.layout.geometry()
    for index, values in enumerate(drawn.maps):
        yield Stimulus(f"{corpus.source.name} {index}", values, geometry)
