"""A1 as Saxe et al. (2011) modelled it: the preset, the search and the claims."""

import math
from collections.abc import Iterator
from dataclasses import replace

from cortexrun import Preset, Score
from cortexrun.stats import mean_interval
from cortexrun.toolkit import Claim, Evidence, Published, judge, judge_bound
from cortexrun_audio_a1.sources import SIMULATED

# The sizes and the main learner's settings won the search below, on the manual's stimuli.
PRESET = Preset(
    settings={
        "algo": "sparse-rbm",
        "data": SIMULATED,
        "samples": 50_000,
        "front_end": "fft",  # the default of the toolbox that the supplement names
        "compression": "none",
        "adaptation_ms": 0,
        "components": 150,
        "noise_floor": 0,
        "units": 100,
    },
    learners={
        "sparse-autoencoder": {"sparsity_method": "lee"},
        "sparse-rbm": {"target_activation": 0.03, "weight_decay": 0.1, "visible_scale": 0.8},
    },
)
_SAME_SPECTRUM = 0.9  # a cosine


def _claims(found: Evidence) -> Iterator[Claim]:
    yield from map(judge, found.pooled.scores)
    yield _linear_spacing(found)
    yield from _adaptive_procedure(found)


def _linear_spacing(found: Evidence) -> Claim:
    """Judge "similar results" on the paper's own scale: each error's spread over the search."""
    # The paper's even steps in octaves would misplace linear channels, so neither side has them.
    erb, linear = (
        found.varied({"spacing": x, "conventions": "ours"}, 5) for x in ("erb", "linear")
    )
    changes = {}
    for name, spread in found.spreads.items():
        before, after = erb.score(name), linear.score(name)
        reach = math.hypot(before.high - before.low, after.high - after.low) / 2
        changes[name] = abs(after.value - before.value) / spread, reach / spread
    name = max(changes, key=lambda x: sum(changes[x]))
    value, reach = changes[name]
    label = "Linear spacing gives similar results: the largest change"
    low, high = max(value - reach, 0), value + reach
    score = Score(name="", label=label, unit="SD over models", value=value, low=low, high=high)
    claim = judge_bound(score, 1)
    moves = [f"{x} {erb.score(x).value:.2f} to {linear.score(x).value:.2f}" for x in changes]
    return replace(claim, why=f"{claim.why} It moves {', '.join(moves)}.")


def _adaptive_procedure(found: Evidence) -> Iterator[Claim]:
    """Judge both ways of playing to a model, since the paper does not say which it used."""
    runs = found.varied({"adaptive_rounds": 40, "adaptive_units": 3}, 4).runs  # sound is slow
    for name, how in (
        ("adaptive_agreement", "as spectra, to the linear fields"),
        ("adaptive_agreement_real", "as tones, to the whole model"),
    ):
        value, low, high = mean_interval([run.metrics.get(name, math.nan) for run in runs])
        label = f"The adaptive procedure finds the time average, played {how} (cosine)"
        score = Score(name=name, label=label, value=value, low=low, high=high, goal="higher")
        yield judge_bound(score, _SAME_SPECTRUM)


PUBLISHED = Published(
    algo="sparse-rbm",
    grid={
        "components": [50, 100, 150, 200],
        "units": [100, 200],
        "target_activation": [0.01, 0.03, 0.1],
        "weight_decay": [0.02, 0.1, 0.4],
        "learning_rate": [0.2, 0.6],
    },
    claims=_claims,
    units=900,  # the smallest step in its histogram of sweep preference is 0.11 %
    points=(120, 12),
    measures={"conventions": "paper"},
    quick={"samples": 3000, "components": 50, "units": 50},
    figures=("a1-modulation", "a1-widths", "a1-fields"),
    caveat=(
        "It states neither a compression nor which of its toolbox's two methods it used. None is "
        "applied here, and the FFT method is inferred from the toolbox's default and from its fit."
    ),
)
