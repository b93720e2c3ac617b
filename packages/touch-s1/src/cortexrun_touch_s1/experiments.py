"""The subcommands `touch-s1` and `touch-maps`."""

from __future__ import annotations

from pydantic import Field

from cortexrun import Experiment, Preset, Result, Source, Table
from cortexrun.lazy import np, pd
from cortexrun.toolkit import SaxeSense, Seed, timed
from cortexrun_touch_s1 import paper
from cortexrun_touch_s1.analyses import S1Protocol
from cortexrun_touch_s1.datasets import SIMULATED, ContactMaps, RecordedFields
from cortexrun_touch_s1.settings import MapSettings
from cortexrun_touch_s1.stimulator import Stimulator

PAPER_SIZE = {
    "algo": "sparse-autoencoder",
    "data": (SIMULATED,),
    "samples": 1248,
    "components": 100,
    "units": 100,
}
_WINNER = {"noise_floor": 60, "units": 300}


class TouchS1(SaxeSense):
    """Learn receptive fields from grasps and score them against S1."""

    name = "touch-s1"
    dataset = ContactMaps
    presentation = Stimulator
    protocol = S1Protocol
    recording = RecordedFields
    presets = {
        "best": Preset(  # the winners of docs/sweeps/touch-s1*.toml
            settings=PAPER_SIZE | {"algo": "matching-pursuit", "samples": 5000, "normalise": True},
            learners={
                "matching-pursuit": _WINNER
                | {"active": 20, "wiring_cost": 0.3, "steps": 130, "learning_rate": 1.5},
                "random": _WINNER,
                "temporal-prediction": {"future": 20},  # no skin lies in the last few columns
                "kmeans": {"components": 150},
                "sparse-coding": {"components": 50, "penalty": 0.5},
                "sparse-autoencoder": {"target_activation": 0.12, "weight_decay": 0.5},
                "sparse-rbm": {
                    "target_activation": 0.12,
                    "weight_decay": 0.3,
                    "visible_scale": 0.7,
                    "learning_rate": 0.3,
                    "steps": 1200,
                },
            },
        ),
        "paper": paper.PRESET,
    }
    selection = ("area_ratio_l1", "mass_ratio_l1")
    standardise = False
    sanity = "single_digit_share"
    sanity_minimum = 0.2  # twice what PCA reaches without normalisation
    headline = {
        "area_ratio_l1": "Area L1",
        "area_ratio_l1_floor95": "Area floor",
        "mass_ratio_l1": "Mass L1",
        "mass_ratio_l1_floor95": "Mass floor",
        "single_digit_share": "One digit",
    }
    ablations = {
        "No normalisation": {"normalise": False},
        "No noise floor": {"noise_floor": 0},
        "No wiring cost": {"wiring_cost": 0},
        "One atom a sample": {"active": 1},
        "Dense code (60 atoms)": {"active": 60},
        "Not overcomplete": {"units": 100},
        "No learning": {"algo": "random"},
    }
    published = paper.PUBLISHED
    small = {"samples": 200, "map_size": 30, "components": 12, "noise_floor": 0, "units": 12}


class TouchMaps(MapSettings, Experiment):
    """Make contact maps from glove photographs, with contact sheets to check them by eye."""

    name = "touch-maps"
    small = {"samples": 20, "map_size": 30}

    data: str = Field(
        SIMULATED, description=f"A folder of glove photographs, arrays of maps, or {SIMULATED}."
    )
    samples: int | None = Field(
        None, gt=0, description="Maps to make; by default all of yours, or 1248 simulated."
    )
    seed: Seed = 0

    def _dataset(self) -> ContactMaps:
        return ContactMaps.build(self.part(MapSettings).settings())

    def sources(self) -> list[Source]:
        return [self._dataset().corpus(self.data).source]

    def run(self) -> Result:
        from cortexrun_touch_s1.sheets import contact_sheets

        dataset = self._dataset()
        corpus = dataset.corpus(self.data)
        seconds: dict[str, float] = {}
        with timed(seconds, "maps"):
            drawn = dataset.draw(corpus, self.samples, self.seed)
        layout = drawn.layout
        table = pd.DataFrame({"map": np.arange(len(drawn.maps)), **drawn.columns})
        tiles, figures = contact_sheets(drawn)
        return Result(
            title=f"Contact maps from {corpus.source.label}",
            notes=[
                f"{len(drawn.maps):,} maps with pixels of {layout.mm_per_px:.4g} mm are in "
                "maps.npy, and described in grasps.csv. Their layout is in layout.npy."
            ],
            metrics={"maps": len(drawn.maps), "mm_per_px": layout.mm_per_px},
            tables={"grasps": Table(table)},
            figures=figures,
            arrays={
                "maps": drawn.maps,
                "layout": layout.labels,
                "sheet": tiles,
            },
            geometry=layout.geometry(),
            data=[corpus.source],
            warnings=list(drawn.warnings),
            seconds=seconds,
        )
