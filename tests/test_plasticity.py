"""The three rearings on the real senses, at small sizes."""

import numpy as np
import pytest

import cortexrun
from cortexrun import InputError

PAPER = {"preset": "paper", "seeds": 1}
VISION = PAPER | {"rearing": "goggle", "algo": "kmeans", "samples": 10_000}
VISION |= {"components": 40, "units": 40}
AUDIO = PAPER | {"rearing": "tone", "algo": "ica", "data": "simulated-speech", "samples": 4000}
AUDIO |= {"frames": 10, "components": 32}
TOUCH = PAPER | {"rearing": "syndactyly", "algo": "sparse-coding", "samples": 1200}
TOUCH |= {"components": 80, "units": 80, "steps": 100, "penalty": 1}


@pytest.mark.parametrize(
    ("settings", "vary", "doses", "least"),
    [
        (VISION, "goggle-deg", [40, 130], 0.1),
        (AUDIO, "tone-hz", [2000, 4000], 0.1),
        (TOUCH, "digits", ["2-3", "3-4"], 0.01),
    ],
    ids=["goggle", "tone", "syndactyly"],
)
def test_the_effect_follows_the_manipulation(settings, vary, doses, least):
    result = cortexrun.run("plasticity-dose", vary=vary, doses=doses, **settings)
    changes = np.array(result.figures[0].panels[1].values)
    assert (changes.diagonal() > least).all()
    assert (changes[::-1].diagonal() < least / 2).all()


def test_the_command_writes_both_runs_beside_the_papers_numbers(command, tmp_path):
    flags = [word for name, x in AUDIO.items() for word in (f"--{name}", x)]
    assert command("plasticity", *flags, "--no-probe", "--out", tmp_path)[0] == 0
    metrics = cortexrun.load(tmp_path).metrics
    assert metrics["altered_share_paper"] == 0.2703
    for rearing in ("normal", "altered"):
        # The paper's bin at 4 kHz holds channels 48 to 50, counted from 1.
        share = cortexrun.load(tmp_path / rearing).units["best_channel"].between(47, 49).mean()
        assert metrics[f"{rearing}_share"] == pytest.approx(share)


@pytest.fixture
def grasps(tmp_path):
    """Save maps of a free and of a joined hand, as a lab would bring them."""
    for name, fused in (("free", "none"), ("joined", "3-4")):
        made = cortexrun.run("touch-maps", samples=200, map_size=30, fused=fused)
        np.save(tmp_path / f"{name}.npy", made.arrays["maps"][..., ::-1])  # the other hand
    np.save(tmp_path / "layout.npy", made.arrays["layout"][:, ::-1])
    files = {"data": "free.npy", "altered_data": "joined.npy", "layout": "layout.npy"}
    small = {"components": 12, "units": 12, "mm_per_px": made.metrics["mm_per_px"]}
    return TOUCH | small | {name: tmp_path / file for name, file in files.items()}


@pytest.mark.parametrize("share", [0.5, 1])
def test_syndactyly_on_a_labs_own_grasps(grasps, share):
    result = cortexrun.run("plasticity", share=share, **grasps)
    assert [source.simulated for source in result.data] == [False, False]
    assert result.children["altered"].metrics["samples"] == 200
    assert not np.allclose(result.arrays["normal-fields"], result.arrays["altered-fields"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"altered_data": ()}, "as --altered-data"), ({"layout": None}, "give --layout")],
)
def test_own_grasps_need_a_joined_hand_and_its_layout(grasps, changes, message):
    with pytest.raises(InputError, match=message):
        cortexrun.run("plasticity", **grasps | changes)


def test_joining_the_digits_of_the_normal_hand_is_refused():
    with pytest.raises(InputError, match="Use --digits"):
        cortexrun.run("plasticity", fused="2-3", **TOUCH)
