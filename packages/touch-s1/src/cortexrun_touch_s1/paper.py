"""S1 as Saxe et al. (2011) modelled it: the preset, the search and the claims."""

from collections.abc import Iterator
from dataclasses import replace

from cortexrun import Preset
from cortexrun.toolkit import Claim, Evidence, Published, judge, judge_bound
from cortexrun_touch_s1.datasets import SIMULATED

# The sizes and the main learner's settings won the search below, on the manual's stimuli.
PRESET = Preset(
    settings={
        "algo": "sparse-autoencoder",
        "data": (SIMULATED,),
        "samples": 1248,
        "components": 70,
        "units": 200,
    },
    learners={
        "sparse-coding": {"penalty": 0.5},
        "sparse-autoencoder": {
            "sparsity_method": "lee",
            "target_activation": 0.12,
            "weight_decay": 0.3,
            "learning_rate": 0.1,
        },
        "sparse-rbm": {
            "target_activation": 0.12,
            "weight_decay": 0.3,
            "visible_scale": 0.6,
            "learning_rate": 0.2,
            "steps": 1200,
        },
    },
)
_MOST = 0.5  # of the fields, for a claim that the paper makes of them all


def _claims(found: Evidence) -> Iterator[Claim]:
    yield from _of_one_model(found)
    if "single_digit_share" in found.pooled.metrics:
        components = found.runs[0].settings["components"]
        pca = found.varied({"algo": "pca", "units": components}, 5).score("single_digit_share")
        spans = {"label": "PCA's fields that keep to one digit", "goal": "lower"}
        yield judge_bound(pca.model_copy(update=spans), _MOST)
    for claim in _of_one_model(found.varied({"normalise": True}, None)):
        yield replace(claim, what=f"With --normalise: {claim.what}").aside("Our departure.")


def _of_one_model(found: Evidence) -> Iterator[Claim]:
    yield judge(found.score("area_ratio_l1"))
    yield judge(found.score("mass_ratio_l1"))
    if "single_digit_share" in found.pooled.metrics:  # a patch of skin has no digits
        yield judge_bound(found.score("single_digit_share"), _MOST)
        yield judge_bound(found.score("palm_to_digit_size"), 1)


PUBLISHED = Published(
    algo="sparse-autoencoder",
    grid={
        "components": [40, 70, 100, 150],
        "units": [100, 200],
        "target_activation": [0.01, 0.04, 0.12],
        "weight_decay": [0.1, 0.3, 0.6],
        "learning_rate": [0.1, 0.3],
    },
    claims=_claims,
    units=2000,  # inferred from its error bars, and from how near the cells it comes
    points=(60, 12),
    quick={"samples": 500, "components": 50, "units": 50},
    figures=("s1-folded", "s1-fields"),
    caveat=(
        "Its photographs are not available, and it does not give their resolution, on which these "
        "ratios depend."
    ),
)
