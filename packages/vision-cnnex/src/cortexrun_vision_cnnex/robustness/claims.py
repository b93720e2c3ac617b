"""The claims of Hu and Mihalas's sections 3.1 and 3.2, each with our number and a verdict.

Intervals are 95 % intervals over seeds, and differences are paired by seed.
"""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from cortexrun.stats import mean_interval
from cortexrun.toolkit import Claim, Verdict
from cortexrun_vision_cnnex.robustness import summary
from cortexrun_vision_cnnex.settings import CLEAN, LEVELS, Condition

TOLERANCE = {"mnist": 0.3, "cifar10": 2.0}  # points of clean accuracy
BALANCED = 0.2  # excitation and inhibition within 3 : 2 of each other
GAINS = (("awgn", 0.2), ("spn", 0.2), ("awgn", 0.5), ("spn", 0.5))
_POSITIVE = "Reproduced if it, and any interval, lies above zero, and it exceeds Random."


def accuracy_claims(name: str, accuracy: pd.DataFrame) -> Iterator[Claim]:
    """Judge the claims that rest on Table 2, given one official set's rows of accuracy.csv."""
    ours = _by_model(accuracy, "accuracy")
    published = summary.paper_table()
    paper = _by_model(published[published["dataset"] == name].assign(seed=0), "paper")

    clean, low, high = mean_interval(ours["cnn"].loc["none", *CLEAN])
    theirs = paper["cnn"].loc["none", *CLEAN].item()
    yield Claim(
        f"{name}: the plain network's clean accuracy (%)",
        clean,
        _verdict(abs(clean - theirs) <= TOLERANCE[name]),
        f"Reproduced if within {TOLERANCE[name]:g} points.",
        theirs,
        low,
        high,
    )

    gain, shuffled = (ours[x] - ours["cnn"] for x in ("cnnex", "cnnex-shuffled"))
    paper_gain = (paper["cnnex"] - paper["cnn"]).droplevel("seed")
    for condition in GAINS:
        cell = ("none", *condition)
        if paper_gain[cell] > 0:
            what = f"{name}: laterals help under {summary.heading(condition)} (points)"
            yield _positive(what, gain[cell], shuffled[cell], paper_gain[cell])
    for kind in summary.NOISE_AXES:
        yield _onset(
            name, kind, gain["none", kind], shuffled["none", kind], paper_gain["none", kind]
        )

    largest: Condition = paper_gain["none"].idxmax()
    plain, both = ("none", *largest), ("wd+d", *largest)
    yield _positive(
        f"{name}: weight decay and dropout shrink the gain under {summary.heading(largest)}, where "
        "the paper's is largest (points)",
        gain[plain] - gain[both],
        shuffled[plain] - shuffled[both],
        paper_gain[plain] - paper_gain[both],
    )


def connection_claims(name: str, connections: pd.DataFrame) -> Iterator[Claim]:
    """Judge the claims about the first layer's weights, given one set's rows of connections.csv."""
    rows = connections[connections["regulariser"] == "none"]
    ours, low, high = mean_interval(rows["balance"])
    yield Claim(
        f"{name}: excitation balances inhibition, (E - I) / (E + I)",
        ours,
        _verdict(abs(ours) <= BALANCED),
        f"The paper gives no number; reproduced if within {BALANCED} of zero.",
        low=low,
        high=high,
    )
    yield _positive(
        f"{name}: like connects to like (correlation of weight with likeness of filters)",
        rows["like_to_like"],
        rows["like_to_like_shuffled"],
    )
    ours, low, high = mean_interval(rows["contour"])
    yield Claim(
        f"{name}: laterals follow contours (weight along a filter's stripes less that across them)",
        ours,
        _verdict(
            _above_zero(rows["contour"])
            and _above_zero(rows["contour"] - rows["contour_scrambled"])
        ),
        "The paper gives no number. Overlapping filters alone favour their own axis, so Random is "
        "learned from images with their pixels scrambled. Reproduced if it, and any interval, lies "
        "above both zero and Random.",
        low=low,
        high=high,
        control=mean_interval(rows["contour_scrambled"])[0],
    )


def _by_model(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    index = ["regulariser", "noise", "level", "seed"]
    return rows.pivot(index=index, columns="model", values=column).sort_index()


def _positive(what: str, values: pd.Series, control: pd.Series, paper: float = math.nan) -> Claim:
    (ours, low, high), random = mean_interval(values), mean_interval(control)[0]
    verdict = _verdict(_above_zero(values) and ours > random)
    return Claim(what, ours, verdict, _POSITIVE, paper, low, high, random)


def _onset(name: str, kind: str, gain: pd.Series, shuffled: pd.Series, paper: pd.Series) -> Claim:
    """Compare the lowest level with a gain. Each series holds gains by level, and ours by seed."""
    means, lows, highs = zip(*(mean_interval(gain[x]) for x in LEVELS), strict=True)
    ours, theirs = _first_gain(means), _first_gain(paper[x] for x in LEVELS)
    earliest, latest = _first_gain(highs), _first_gain(lows)
    return Claim(
        f"{name}: the lowest level of {kind} at which laterals help",
        ours,
        _verdict(earliest <= theirs <= latest if gain[LEVELS[0]].count() > 1 else ours == theirs),
        "Low is the first level at which a gain is possible, and High the first at which it is "
        "clear. Reproduced if the paper's level lies between them or, for one seed, equals ours.",
        theirs,
        earliest,
        latest,
        _first_gain(shuffled[x].mean() for x in LEVELS),
    )


def _first_gain(gains: Iterable[float]) -> float:
    return next((level for level, x in zip(LEVELS, gains, strict=True) if x > 0), math.nan)


def _above_zero(values: pd.Series) -> bool:
    mean, low, _ = mean_interval(values)
    return mean > 0 and not low <= 0  # one seed has no interval


def _verdict(holds: bool) -> Verdict:
    return "reproduced" if holds else "not reproduced"
