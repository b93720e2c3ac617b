"""The three rearings as the paper ran them, and the trials that repeat each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cortexrun import Reproduction, Result
from cortexrun.lazy import pd
from cortexrun.toolkit import Plan, flag, text
from cortexrun_plasticity.effects import Effect
from cortexrun_plasticity.manipulations import BUILT_IN
from cortexrun_plasticity.published import Published, published

QUICK_SEEDS = 2
FIRST_SEED = 100  # settings and definitions were chosen on the first few seeds
SIGMOID = ("sparse-autoencoder", "sparse-rbm")
_QUICK_STEPS = {"sparse-coding": 150, **dict.fromkeys(SIGMOID, 200)}
_MOVED_SEEDS = 3


@dataclass(frozen=True)
class Study:
    """One rearing as the paper ran it.

    `figures` says where the paper shows each learner, the main paper's first. `setting` places the
    manipulation, at `usual` in the paper and at `moved` in our check that the effect follows it.
    `sigmoid` holds what the autoencoder and the RBM need changed, for the reason in `note`.
    `doses` are the values of --share from which one is fitted to the paper's rise.
    """

    rearing: str
    title: str
    figures: Mapping[str, str]
    setting: str
    usual: Any
    moved: Any
    size: Mapping[str, Any]
    quick: Mapping[str, Any]
    sigmoid: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    doses: tuple[float, ...] = ()
    seeds: int = 5

    @property
    def main_algo(self) -> str:
        """The learner of the main paper's figure."""
        return next(iter(self.figures))


# The paper gives no sizes. Its histograms move in steps of 1/640, as ten runs of 64 units would.
_SIZE = {"components": 64, "units": 64}
STUDIES = (
    Study(
        "goggle",
        "Goggle rearing",
        {"sparse-coding": "main Fig. 4", "sparse-autoencoder": "Fig. 18", "sparse-rbm": "Fig. 19"}
        | {"ica": "Fig. 20", "kmeans": "Fig. 21"},
        setting="goggle_deg",
        usual=90.0,
        moved=40.0,
        size=_SIZE | {"patch_size": 16, "conventions": "paper"},
        quick={"samples": 10_000, "share": 0.15},
        doses=(0.05, 0.15, 0.4),
        seeds=10,
    ),
    Study(
        "tone",
        "Pulsed-tone rearing",
        {"ica": "main Fig. 5", "sparse-autoencoder": "Fig. 22", "sparse-rbm": "Fig. 23"}
        | {"kmeans": "Fig. 24", "sparse-coding": "Fig. 25"},
        setting="tone_hz",
        usual=4000.0,
        moved=2000.0,
        size=_SIZE,
        quick={"samples": 3000},
        sigmoid={"target_activation": 0.1, "weight_decay": 0.3},
        note="The autoencoder and the RBM have --target-activation 0.1 and --weight-decay 0.3. "
        "Sparser units ignored a tone in simulated sound: their effect depends on these settings.",
    ),
    Study(
        "syndactyly",
        "Digital syndactyly",
        {"sparse-autoencoder": "main paper", "sparse-rbm": "Fig. 26", "ica": "Fig. 26"}
        | {"sparse-coding": "Fig. 26", "kmeans": "main paper", "pca": "Fig. 26"},
        setting="digits",
        usual="3-4",
        moved="2-3",
        # The paper had 1248 normal grasps and 782 fused. Equal counts leave one difference.
        size={"samples": 1248, "components": 100, "units": 100},
        quick={"samples": 500, "components": 50, "units": 50},
    ),
)


@dataclass(frozen=True)
class Finding:
    """All seeds of one learner under one manipulation, with the first seed's result."""

    units: pd.DataFrame
    effect: Effect
    first: Result
    sanity: float


def plan(study: Study, request: Reproduction, dose: Mapping[str, float]) -> Plan:
    """Return a trial for each learner and seed, and for the main learner with the target moved."""
    seeds = range(FIRST_SEED, FIRST_SEED + seed_count(study, request))
    points = []
    for algo, value in [*((x, study.usual) for x in study.figures), (study.main_algo, study.moved)]:
        steps = {"steps": _QUICK_STEPS[algo]} if request.quick and algo in _QUICK_STEPS else {}
        own = {"algo": algo, study.setting: value, **steps}
        own |= study.sigmoid if algo in SIGMOID else {}
        some = seeds if value == study.usual else seeds[:_MOVED_SEEDS]
        points += [own | {"seed": seed} for seed in some]
    settings = shared(study, request) | dict(dose)
    return Plan(experiment="plasticity", settings=settings, points=points)


def seed_count(study: Study, request: Reproduction) -> int:
    """Return the seeds behind each finding."""
    return request.seeds or (QUICK_SEEDS if request.quick else study.seeds)


def shared(study: Study, request: Reproduction) -> dict[str, Any]:
    """Return the settings that all of a study's trials have."""
    settings: dict[str, Any] = {
        "rearing": study.rearing,
        "preset": "paper",
        "device": request.device,
    }
    settings |= {
        "seeds": 1,
        "full_runs": False,
        **study.size,
        **(study.quick if request.quick else {}),
    }
    sense = BUILT_IN[study.rearing].sense
    if sense in request.data and study.rearing != "syndactyly":
        settings["data"] = list(request.data[sense])
    return settings


def paper_figure(study: Study, algo: str, effect: Effect) -> Published | None:
    """Return the paper's histograms, if they are of this learner and have these bins."""
    figure = published(study.rearing, effect.readout)
    return figure if figure and figure.algo == algo else None


def as_flags(settings: Mapping[str, Any]) -> str:
    """Spell settings as they are typed."""
    return " ".join(
        flag(name) if x is True else f"{flag(name)} {text(x)}" for name, x in settings.items()
    )
