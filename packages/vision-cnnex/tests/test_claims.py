"""The verdicts on Hu and Mihalas's claims, given tables in which the truth is planted."""

import numpy as np
import pandas as pd
import pytest

from cortexrun_vision_cnnex.robustness import claims, summary


def verdicts(name, gain):
    """Judge five seeds of the paper's own table, its laterals' gains changed by `gain`."""
    paper = summary.paper_table().query("dataset == @name")
    plain, laterals = (x.reset_index() for _, x in paper.groupby("model"))
    gains = gain(laterals["paper"] - plain["paper"], plain)
    rng = np.random.default_rng(0)
    rows = [
        plain.assign(model=model, seed=seed, accuracy=plain["paper"] + x + rng.normal(0, 0.01, 44))
        for seed in range(5)
        for model, x in (("cnn", 0), ("cnnex", gains), ("cnnex-shuffled", gains / 3))
    ]
    return list(claims.accuracy_claims(name, pd.concat(rows)))


@pytest.mark.parametrize(("name", "onsets"), [("mnist", [0.4, 0.2]), ("cifar10", [0.1, 0.1])])
def test_the_paper_s_own_table_reproduces_every_claim(name, onsets):
    found = verdicts(name, lambda gain, _: gain)
    assert {x.verdict for x in found} == {"reproduced"}
    assert [x.paper for x in found if "lowest level" in x.what] == onsets


@pytest.mark.parametrize(
    ("gain", "denied"),
    [
        (lambda gain, _: gain + 3, ["lowest level"] * 2),
        (lambda gain, rows: gain + 12 * (rows["regulariser"] == "wd+d"), ["shrink"]),
        (lambda gain, _: 0 * gain - 1, ["help"] * 3 + ["lowest level"] * 2 + ["shrink"]),
    ],
)
def test_a_changed_table_loses_just_the_claims_that_it_denies(gain, denied):
    lost = [x.what for x in verdicts("mnist", gain) if x.verdict != "reproduced"]
    assert all(words in what for words, what in zip(denied, lost, strict=True))


@pytest.mark.parametrize(("control", "verdict"), [(0.1, "reproduced"), (0.5, "not reproduced")])
def test_contours_count_only_beyond_what_overlapping_filters_give(control, verdict):
    rows = pd.DataFrame({"regulariser": "none", "contour": [0.48, 0.5, 0.53]})
    rows = rows.assign(
        contour_scrambled=control, balance=0, like_to_like=1, like_to_like_shuffled=0
    )
    assert list(claims.connection_claims("mnist", rows))[-1].verdict == verdict
