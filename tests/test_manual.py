"""The manual's examples. Each is run at a small size or, if it needs outside data, validated."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import cortexrun
from cortexrun import api, registry
from cortexrun.cli import main as cli
from cortexrun.cli.arguments import given_settings
from cortexrun.interfaces.experiment import build
from cortexrun.reports import html as report
from cortexrun.sweeps.plan import Plan

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|unused)")

SMALL = {"seeds": 1, "steps": 20, "period_steps": 2, "epochs": 1, "probe": False}
OUTSIDE = {"data", "altered_data", "cells", "network", "model", "file", "runs", "stored", "sweeps"}
OUTSIDE |= {"folder"}
# These take minutes at any size that their flags allow, and their packages test them.
LONG = {"reproduce", "leaderboard", "vision-cnnex", "surround"}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert {language for language, _ in found} <= {"sh", "console", "python", "toml", "text"}
    return [(language, text) for language, text in found if language in languages]


def named_file(text):
    """Return the file that a block's first line names, or None."""
    found = re.match(r"# (\S+\.(?:py|toml))\n", text)
    return found and found[1]


def command_lines(text):
    """Yield the words of each command, less any variables that are set for it."""
    for line in text.replace("\\\n", " ").replace(" && ", "\n").splitlines():
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words:
            yield words


def small(name, settings):
    """Build an experiment as the manual gives it, then again at a size for tests."""
    job = build(name, settings)
    sense = getattr(job, "sense_kind", None) or job
    changes = SMALL | dict(getattr(sense, "small", None) or {})
    changes = {key: x for key, x in changes.items() if key in type(job).model_fields}
    if getattr(job, "rearing", "") == "tone":
        del changes["channels"]  # the read-out needs the tone's own
    return build(name, dict(settings) | changes)


class Pretrained(nn.Sequential):
    def forward_features(self, images):
        return self[0](images)


@pytest.fixture
def supplied():
    """The names that examples take as given."""
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    net = nn.Sequential()
    net.add_module("layer1", nn.Conv2d(1, 4, 3))
    net.add_module("head", nn.Sequential(nn.ReLU(), nn.Flatten(), nn.Linear(400, 2)))
    images = torch.rand(32, 1, 12, 12, generator=generator)
    names = {"X": rng.laplace(size=(600, 128)), "more_X": rng.laplace(size=(600, 128))}
    names |= {"fields": rng.normal(size=(3, 16, 16)), "net": net, "labels": torch.arange(32) % 2}
    pretrained = Pretrained(nn.Conv2d(3, 1, 1), net)
    names |= {"images": images, "pretrained": pretrained, "photos": images.repeat(1, 3, 1, 1)}
    return names | {
        "cortexrun": cortexrun,
        "cortexrun_vision_rf": __import__("cortexrun_vision_rf"),
    }


@pytest.fixture(scope="module")
def whiskers_site(tmp_path_factory):
    """Install the tutorial's package with pip, from a copy outside the checkout."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.copytree(ROOT / "docs/whiskers", folder / "whiskers")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site"]
    pip = [sys.executable, "-m", "pip", "install", *options, "./whiskers"]
    subprocess.run(pip, cwd=folder, check=True)
    return folder / "site"


@pytest.fixture
def whiskers(whiskers_site, monkeypatch):
    monkeypatch.syspath_prepend(whiskers_site)
    found = registry.installed.__wrapped__()
    monkeypatch.setattr(registry, "installed", lambda: found)


@pytest.fixture
def reader(tmp_path, tmp_path_factory, monkeypatch):
    """Work in an empty folder at small sizes, with one cache for all pages and no drawing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CORTEXRUN_CACHE", str(tmp_path_factory.getbasetemp() / "manual-cache"))
    for module in (api, cli):
        monkeypatch.setattr(module, "build", small)
    monkeypatch.setattr(report, "write_report", lambda *_: None)
    (tmp_path / "my_file.py").write_text("from sklearn.decomposition import PCA as MyLearner")


def follow_cortex_run(arguments):
    name, *rest = arguments
    if name in ("list", "--version") or "--help" in arguments:
        try:
            assert cli.main(arguments) == 0
        except SystemExit as stop:
            assert not stop.code  # noqa: PT017
        return
    settings = given_settings(name, rest)
    build(name, {k: x for k, x in settings.items() if k not in ("out", "overwrite")})
    if name not in LONG and not OUTSIDE & settings.keys():
        assert cli.main(arguments) == 0


def follow(words):
    match words:
        case ["cortex-run", *arguments]:
            follow_cortex_run(arguments)
        case ["pip", "install", *arguments]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            for word in arguments:
                if word.startswith(".["):
                    assert set(word[2:-1].split(",")) <= extras["optional-dependencies"].keys()
                elif "/" in word:
                    assert (ROOT / word.rpartition("subdirectory=")[2]).exists()
        case ["nox", *arguments]:
            sessions = arguments[: [*arguments, "--"].index("--")]
            for name in sessions[1:]:
                assert f"def {name.partition('(')[0]}(" in (ROOT / "noxfile.py").read_text()
            for name in arguments[len(sessions) + 1 :] if "benchmarks" in sessions else ():
                assert (ROOT / f"tests/benchmarks/bench_{name}.py").exists()
        case ["python" | "pytest", path, *_]:
            assert (ROOT / path).exists()
        case ["eval", inner]:
            script, *arguments = inner.strip("$()").split()
            module = f"argcomplete.scripts.{script.replace('-', '_')}"
            printed = subprocess.check_output([sys.executable, "-m", module, *arguments], text=True)
            assert "cortex-run" in printed
        case _:
            pytest.fail(f"Nothing checks `{shlex.join(words)}`.")


@each_page
def test_the_examples_work(page, reader, supplied, request):
    if page.name == "new-sense.md":
        request.getfixturevalue("whiskers")
    plan = {}
    for language, text in blocks(page, "sh", "console", "python", "toml"):
        name = named_file(text)
        if name and name.startswith("whiskers/"):
            assert text.partition("\n")[2] == (ROOT / "docs" / name).read_text()
        elif language == "toml":  # a sweep file, or an addition to the page's last one
            plan = tomllib.loads(text) if name else plan | tomllib.loads(text)
            assert list(Plan.read(plan).expand())
        elif language == "python" and name:
            Path(name).write_text(text)
            runpy.run_path(name)
        elif language == "python":
            exec(compile(text, page.name, "exec"), supplied)
        else:
            for words in command_lines(text):
                follow(words)


@each_page
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_figure_is_shown_once():
    text = "".join(page.read_text() for page in PAGES)
    files = [x.relative_to(ROOT / "docs").as_posix() for x in ROOT.glob("docs/figures/**/*.png")]
    assert [name for name in files if text.count(f"{name})") != 1] == []


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text().partition("## Manual")[2]
    unlisted = {page.stem for page in PAGES if f"](docs/{page.name})" not in listed}
    assert unlisted == {"README", "index", "changelog"}


@pytest.mark.parametrize("file", sorted(ROOT.glob("docs/sweeps/*.toml")), ids=lambda x: x.name)
def test_the_sweeps_behind_the_defaults_are_valid(file):
    assert list(Plan.read(file).expand())


def own_learner(folder, file, name):
    """Write one of the manual's learners into a folder, and return what `--algo` takes for it."""
    examples = blocks(ROOT / "docs/own-learner.md", "python")
    (text,) = (x for _, x in examples if named_file(x) == file)
    (folder / file).write_text(text)
    return f"{folder / file}:{name}"


def test_the_own_learner_finds_gabors(tmp_path):
    algo = own_learner(tmp_path, "oja.py", "Oja")
    settings = {"algo": algo, "rounds": 20, "preset": "paper", "probe": False}
    assert small("vision-rf", settings).run().metrics["mean_gabor_r2"] > 0.5


def test_the_own_learner_keeps_its_state_and_goes_on(tmp_path, supplied, command):
    algo, samples = own_learner(tmp_path, "selective.py", "Selective"), supplied["X"]
    assert "Share that drives a unit" in " ".join(
        command("vision-rf", "--algo", algo, "--help")[1].split()
    )
    half, whole = (cortexrun.fit(algo, samples, units=8, firing=0.1, steps=n) for n in (3, 6))
    half.save(tmp_path / "half.safetensors")
    loaded = cortexrun.Model.load(tmp_path / "half.safetensors", algo=algo)
    assert (loaded.transform(samples) > 0).mean(axis=0) == pytest.approx(0.1, abs=0.005)
    assert loaded.resume(samples).filters == pytest.approx(whole.filters, abs=1e-4)
    assert half.filters != pytest.approx(whole.filters, abs=1e-4)


def test_the_new_sense_lists_runs_and_sweeps(whiskers, command, tmp_path):
    assert all(name in command("list")[1] for name in ("deflections", "whiskers/direction"))
    from cortexrun_whiskers.stimuli import brushing

    np.save(tmp_path / "own.npy", brushing(np.random.default_rng(0), 9000, 360))
    own = cortexrun.run("whiskers", data=tmp_path / "own.npy", samples=5000)
    assert own.metrics["dsi_low"] > 2 * own.metrics["dsi_control"]
    np.save(file := tmp_path / "fields.npy", own.fields)
    measured = cortexrun.run("measure", sense="whiskers", file=file, unit_axis="first")
    assert measured.metrics["dsi"] == own.metrics["dsi"]
    (_, text) = blocks(ROOT / "docs/new-sense.md", "toml")[-1]
    (tmp_path / "whiskers.toml").write_text(text)
    assert command("sweep", tmp_path / "whiskers.toml", "--out", tmp_path / "sweep")[0] == 0
    swept = cortexrun.load(tmp_path / "sweep")
    assert swept.metrics["models"] == 4
    assert list(swept.tables["winners"].rows["Learner"]) == ["ica", "random"]


def test_the_new_sense_passes_its_own_tests(whiskers):
    tests = runpy.run_path(str(ROOT / "docs/whiskers/tests/test_whiskers.py"))
    found = tests["components"]("cortexrun_whiskers")
    assert len(found) == 3
    for component in found:
        tests["test_conformance"](component)
    tests["test_a_travelling_wave_is_selective_and_a_standing_one_is_not"]()


def test_a_model_is_a_layer_that_takes_laterals(supplied):
    from cortexrun_vision_cnnex import add_laterals

    images = supplied["images"]
    patches = images.unfold(2, 3, 3).unfold(3, 3, 3).reshape(-1, 3, 3)
    first = cortexrun.fit("kmeans", patches, units=4, steps=20).as_module(stride=1)
    net = nn.Sequential(first, supplied["net"].head)
    wired = add_laterals(net, images, layers=["0"], rule="paper", strength=0.1)
    assert wired(images).shape == (32, 2)
    assert not torch.allclose(wired(images), net(images))
