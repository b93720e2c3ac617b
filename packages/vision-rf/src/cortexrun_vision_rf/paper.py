"""V1 as Saxe et al. (2011) modelled it: the preset, the search and the claims."""

from collections.abc import Iterator

from cortexrun import Preset
from cortexrun.toolkit import Claim, Evidence, Published, judge, judge_bound

# The sizes and the main learner's settings won the search below, on the manual's stimuli.
PRESET = Preset(
    settings={
        "algo": "kmeans",
        "data": ("photographs",),
        "samples": 50_000,
        "patch_size": 32,
        "intensity": "linear",
        "normalise_contrast": False,
        "components": 50,
        "noise_floor": 0,
        "units": 64,
    },
    learners={
        # The paper tried both linear and log intensity. These two learners need the logarithm.
        "sparse-autoencoder": {
            "sparsity_method": "lee",
            "intensity": "log",
            "steps": 1500,
            "weight_decay": 0.9,
        },
        "sparse-rbm": {"intensity": "log", "steps": 600},
    },
)


def _claims(found: Evidence) -> Iterator[Claim]:
    yield judge(found.score("mean_l1"))
    yield judge(found.score("two_scales_l1")).aside("That the paper fitted two is our inference.")
    yield judge(found.score("shape_l1"))
    yield judge_bound(found.score("gabor_like_percent"), 50)


PUBLISHED = Published(
    algo="kmeans",
    grid={  # the sizes span the grid in the authors' code
        "patch_size": [16, 24, 32],
        "components": [50, 75, 100, 150, 200],
        "units": [49, 64, 81, 100],
        "target_activation": [0.005, 0.01, 0.02],
        "weight_decay": [0.6, 0.9],
        "learning_rate": [0.3, 0.6],
    },
    claims=_claims,
    units=667,
    points=(60, 8),
    repeats=2,
    measures={"conventions": "paper"},
    quick={"samples": 10_000, "patch_size": 16, "components": 50, "units": 49},
    figures=("five-measures", "shapes", "fields"),
    caveat="Its images were Olshausen and Field's, and its code dates from two years later.",
)
