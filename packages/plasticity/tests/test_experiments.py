import numpy as np
import pytest

import cortexrun
from cortexrun import InputError, Reproduction, registry
from cortexrun.testing import check, components
from cortexrun_plasticity.paired import Plasticity

# Whitening that adapts cancels most of the toy's planted excess, so these tests hold it still.
STILL = ("--whitening", "normal")


@pytest.mark.parametrize("component", components("cortexrun_plasticity"))
def test_conformance(stripes, component):
    check(component, rearing=stripes, algo="sparse-coding", steps=20, seeds=2)


def test_a_planted_excess_is_found_and_the_folder_runs_again(stripes, command, tmp_path):
    flags = [*STILL, "--seeds", 4, "--out", tmp_path / "run"]
    status, printed, _ = command("plasticity", "--rearing", stripes, *flags)
    assert status == 0
    assert "by more than whitening alone explains" in printed
    result = cortexrun.load(tmp_path / "run")
    assert result.metrics["normal_share"] == pytest.approx(1 / 18, abs=0.04)
    assert result.metrics["change_low"] > 0.1
    assert cortexrun.run(**result.settings).metrics == result.metrics

    normal, altered = (cortexrun.load(tmp_path / "run" / x) for x in ("normal", "altered"))
    assert np.array_equal(normal.fields, cortexrun.run("vision-rf").fields)
    assert np.array_equal(
        cortexrun.run(**altered.settings).arrays["altered-fields"], altered.fields
    )
    assert normal.model.settings == altered.model.settings


@pytest.mark.parametrize(
    ("name", "changes"),
    [("Unchanged", {}), ("Unchanged", {"whitening": "normal"}), ("Stripes", {"share": 0})],
)
def test_nothing_but_the_stimuli_differs_between_the_rearings(toy, name, changes):
    result = cortexrun.run("plasticity", rearing=f"{toy}:{name}", seeds=2, **changes)
    assert np.array_equal(result.arrays["normal-fields"], result.arrays["altered-fields"])
    assert result.notes[0].startswith("Undecided:")


def test_the_control_sits_behind_the_whitening_of_its_own_rearing(stripes):
    adapted, fixed = (
        cortexrun.run("plasticity", rearing=stripes, seeds=2, whitening=x).metrics
        for x in ("adapts", "normal")
    )
    assert adapted["change_control"] != 0
    assert fixed["change_control"] == 0
    assert fixed["change"] > 0.1


def test_recorded_stimuli_stand_in_for_the_manipulation(toy):
    settings = {"rearing": f"{toy}:Unchanged", "seeds": 3, "whitening": "normal"}
    there, elsewhere = (
        cortexrun.run("plasticity", altered_data=x, **settings) for x in ("90", "9")
    )
    assert there.metrics["change"] > 0.1 > 0.02 > elsewhere.metrics["change"]
    assert [source.name for source in there.children["altered"].data] == ["any", "90"]


def test_ica_gets_the_senses_own_default_of_a_unit_per_component(stripes):
    result = cortexrun.run("plasticity", rearing=stripes, algo="ica", seeds=1)
    assert result.settings["units"] == 8
    assert "untested" in result.notes[1]
    assert "change_low" not in result.metrics


def test_a_sweep_gives_what_single_runs_give(stripes, tmp_path):
    settings = {"rearing": stripes, "seeds": 1, "full_runs": False}
    grid = {"share": [0.3, 0.8], "components": [6, 8], "seed": [0, 1]}
    plan = {"experiment": "plasticity", "settings": settings, "grid": grid}
    for row in cortexrun.sweep(plan, tmp_path).tables["sweep"].rows.to_dict("records"):
        alone = cortexrun.run("plasticity", **settings, **{name: row[name] for name in grid})
        for name in ("normal_share", "change", "change_control"):
            assert row[name] == pytest.approx(alone.metrics[name])


def test_the_effect_grows_with_the_dose(stripes):
    settings = {"doses": [0.9, 0, 0.5], "seeds": 2, "whitening": "normal"}
    result = cortexrun.run("plasticity-dose", rearing=stripes, **settings)
    none, some, much = result.tables["doses"].rows["change"]
    assert none == 0 < some < much


def test_the_effect_follows_the_manipulation(stripes, command, tmp_path):
    flags = ["--vary", "stripes-deg", "--doses", 30, 120, "--seeds", 3, "--out", tmp_path]
    assert command("plasticity-dose", "--rearing", stripes, *STILL, *flags)[0] == 0
    changes = np.array(cortexrun.load(tmp_path).figures[0].panels[1].values)
    assert (changes.diagonal() > 0.1).all()
    assert (changes[::-1].diagonal() < 0.02).all()


def test_reproduction_names_missing_senses_and_resumes(toy, tmp_path, monkeypatch):
    request = Reproduction(tmp_path, seeds=2, data={"vision-rf": ["any", "10"]})
    result = Plasticity.reproduce(request)
    claims = result.tables["claims"].rows
    assert len(claims) == 5 + 1 + 1  # each learner, the paper's normal share, and the moved goggles
    rises = claims[claims["Claim"].str.contains("Fig.*rise")]
    counted = (rises["Low"] > 0) & (rises["Ours"] >= rises["Random"])
    assert ((rises["Verdict"] == "reproduced") == counted).all()
    assert claims["Paper"].dropna().round(3).tolist() == [0.061, 0.048]
    assert [source.name for source in result.data] == ["any", "10"]
    assert "Pulsed-tone rearing was left out: audio-a1 is not installed." in result.warnings

    monkeypatch.setattr(Plasticity, "run_batch", None)
    assert Plasticity.reproduce(request).tables["claims"].rows.equals(claims)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plasticity", "required: --rearing"),
        ("plasticity --rearing tone", "needs the sense audio-a1, which is not installed"),
        ("plasticity --rearing dark", "choose goggle, tone, syndactyly"),
        ("plasticity --rearing TOY:Toy", "not a subclass"),
        ("plasticity --rearing TOY:Unfinished", "lacks readout and sense"),
        ("plasticity --rearing TOY:Unmeasured", "needs colour"),
        ("plasticity --rearing goggle --share 50", "--share '50'"),
        ("plasticity --rearing goggle --units 0", "--units '0'"),
        ("plasticity --rearing goggle --seed 4294967295", "Lower --seed"),
        ("plasticity --rearing goggle --algo ica --whitening normal", "defined on white data"),
        ("plasticity-dose --rearing goggle --vary units --doses 3", "choose one of share, goggle"),
        ("plasticity-dose --rearing goggle --vary goggle-deg", "needs its values"),
        ("plasticity-dose --rearing goggle --doses 0.5 2", "--share '2'"),
        ("plasticity-schedule --rearing goggle --algo pca", "cannot go on learning"),
        ("plasticity-schedule --rearing goggle --phases altered", "as normal:4 or altered:4"),
        ("plasticity-schedule --rearing goggle --phases normal:2", "add an altered phase"),
        ("plasticity-schedule --rearing goggle --phases altered:5000", "at most 1000"),
    ],
)
def test_bad_input_is_explained(toy, command, tmp_path, arguments, message):
    words = [word.replace("TOY", str(toy)) for word in arguments.split()]
    status, _, errors = command(*words, "--out", tmp_path / "run")
    assert status == 2
    assert message in errors
    assert not (tmp_path / "run").exists()


def test_help_needs_no_sense_and_lists_a_rearings_flags(toy, command):
    assert "--goggle-deg" in command("plasticity", "--rearing", "goggle", "--help")[1]
    del registry.experiments()["vision-rf"]
    assert command("plasticity", "--help")[0] == 0
    with pytest.raises(InputError, match="needs the sense vision-rf"):
        cortexrun.run("plasticity", rearing="goggle")
