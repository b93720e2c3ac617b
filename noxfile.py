"""`nox` runs every check, a session on each core. `nox -l` lists the sessions."""

import hashlib
import os
import re
import shlex
import shutil
import site
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

import nox

nox.needs_version = ">=2026.12.24"
nox.options.default_venv_backend = "virtualenv"  # uv would not see the linked libraries
nox.options.reuse_venv = "yes"
nox.options.parallel = "auto"

ROOT = Path(__file__).parent.resolve()
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
CONSTRAINTS = ROOT / "shared-configs/constraints.txt"
PEERS = [
    "faiss-cpu",
    "python-picard",
    "scikit-learn-intelex",
    "spams-bin",
    "threadpoolctl",
]
BUILDERS = ("hatchling>=1.33", "editables")  # installed once, in place of once for each package
# Where bytecode may not be written, every process compiles torch's source again.
BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}
ONE_CORE = BYTECODE | {f"{x}_NUM_THREADS": "1" for x in ("OMP", "MKL", "OPENBLAS")}
# These variables, where set, hold numpy's peers to slow kernels.
FULL_SPEED = BYTECODE | {"OPENBLAS_CORETYPE": None, "OPENBLAS_L2_SIZE": None}
# What each job installs beside core, and its commands. Two of them work on a sense's fields.
MAIN_JOBS = {
    "core": (["docs/whiskers"], ["whiskers --out run", "compare run"]),
    "audio-a1": (["packages/audio-a1"], ["audio-a1 --algo sparse-rbm"]),
    "touch-s1": (["packages/touch-s1"], ["touch-s1"]),
    "vision-cnnex": (["packages/vision-cnnex"], ["vision-cnnex"]),
    "vision-rf": (["packages/vision-rf"], ["vision-rf"]),
    "plasticity": (
        ["packages/plasticity", "packages/vision-rf"],
        ["plasticity --rearing goggle --algo kmeans --seeds 2"],
    ),
    "surround": (
        ["packages/vision-cnnex", "packages/vision-rf"],
        ["vision-rf --out run", "surround run"],
    ),
}

_CORE = tomllib.loads((ROOT / "packages/core/pyproject.toml").read_text())["project"]
SHARED = [*_CORE["dependencies"], *BUILDERS]
_KEY = hashlib.sha256(repr([SHARED, CONSTRAINTS.read_text(), sys.version]).encode()).hexdigest()
LIBRARIES = ROOT / ".nox" / f"libraries-{_KEY[:8]}"


def pip(session: nox.Session, *arguments: object) -> None:
    session.install("--no-compile", "-c", str(CONSTRAINTS), *map(str, arguments), env=BYTECODE)


def link(session: nox.Session, *folders: object) -> None:
    """Let the session import the libraries in some folders, after its own."""
    own = sysconfig.get_path("purelib", "venv", {"base": session.virtualenv.location})
    Path(own, "linked.pth").write_text("\n".join(map(str, folders)))


def editable(packages: list[str]) -> list[str]:
    """Return pip's arguments for core and some packages, with what their tests need."""
    folders = ["core"] * ("core" not in packages) + [f"{name}[test]" for name in packages]
    return [word for folder in folders for word in ("-e", f"packages/{folder}")]


def install(session: nox.Session, packages: list[str], *others: str) -> None:
    link(session, LIBRARIES)
    pip(session, "--no-build-isolation", *editable(packages), *others)


@nox.session(default=False, allow_parallel=True)
def libraries(session: nox.Session) -> None:
    """Install one copy of core's libraries, 1 GB, which the other sessions link to."""
    if not LIBRARIES.exists():
        pip(session, "--upgrade", "--target", f"{LIBRARIES}.new", *SHARED)
        Path(f"{LIBRARIES}.new").rename(LIBRARIES)


# The longest sessions come first, so that the cores finish together.
@nox.session(requires=["libraries"], allow_parallel=True)
def together(session: nox.Session) -> None:
    """Test what spans packages, and run the manual's examples."""
    install(session, PACKAGES)
    session.run("pytest", "-q", "tests", *session.posargs, env=ONE_CORE)


@nox.session(requires=["libraries"], allow_parallel=True)
@nox.parametrize("package", PACKAGES, ids=PACKAGES)
def tests(session: nox.Session, package: str) -> None:
    """Test one package, with only core beside it."""
    install(session, [package])
    session.run("pytest", "-q", f"packages/{package}", *session.posargs, env=ONE_CORE)


@nox.session(requires=["libraries"], allow_parallel=True)
def types(session: nox.Session) -> None:
    """Type-check the source."""
    install(session, PACKAGES, "mypy", "pandas-stubs")
    sources = [f"packages/{name}/src" for name in PACKAGES]
    session.run("mypy", "--config-file", "shared-configs/mypy.ini", *sources)


@nox.session(requires=["libraries"], allow_parallel=True)
def docs(session: nox.Session) -> None:
    """Build the manual in build/manual. A warning is an error."""
    install(session, PACKAGES, "sphinx>=9.2", "myst-parser>=5.2", "furo")
    options = ["--fail-on-warning", "--fresh-env", "--quiet"]
    session.run("sphinx-build", *options, "docs", "build/manual", env=ONE_CORE)


@nox.session(allow_parallel=True)
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    pip(session, "ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session(allow_parallel=True)
def imports(session: nox.Session) -> None:
    """Check the layers, the plugins' interface, and that no import runs in a circle."""
    pip(session, "import-linter>=2.18")
    sources = os.pathsep.join(f"packages/{name}/src" for name in PACKAGES)
    config = "shared-configs/importlinter.ini"
    session.run("lint-imports", "--config", config, env={"PYTHONPATH": sources})


@nox.session(default=False)
def benchmarks(session: nox.Session) -> None:
    """Time each job beside its peers. Name some, as in `-- learners gabor`, or run all but gpu."""
    libraries.func(session)  # as a required session, it would make nox hold the output back
    install(session, PACKAGES, *PEERS)
    found = {x.stem.removeprefix("bench_") for x in ROOT.glob("tests/benchmarks/bench_*.py")}
    failed = []
    for name in session.posargs or sorted(found - {"gpu"}):
        try:
            session.run("python", f"tests/benchmarks/bench_{name}.py", env=FULL_SPEED)
        except nox.command.CommandFailed:  # the others' figures are still worth having
            failed.append(name)
    if failed:
        session.error(f"These benchmarks failed: {', '.join(failed)}.")


def lower_bounds() -> list[str]:
    """Pin each library but torch to the lowest version that all of our packages allow."""
    bounds: dict[str, list[tuple[int, ...]]] = {}
    for file in ROOT.glob("packages/*/pyproject.toml"):
        for name, version in re.findall(r'"([a-z][\w-]*)>=([\d.]+)"', file.read_text()):
            bounds.setdefault(name, []).append(tuple(map(int, version.split("."))))
    del bounds["torch"]
    return [f"{name}=={'.'.join(map(str, max(found)))}" for name, found in bounds.items()]


@nox.session(default=False)
def lowest(session: nox.Session) -> None:
    """Run every test with the lowest stated version of each library, and the pinned torch."""
    pins = Path(session.create_tmp(), "lowest.txt")
    pins.write_text("\n".join(lower_bounds()))
    pip(session, "-c", pins, *BUILDERS, *editable(PACKAGES))
    session.run("pytest", "-q", *session.posargs, env=ONE_CORE)


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """Run the CUDA tests and the GPU benchmark, with the torch of the Python that runs nox."""
    link(session, *site.getsitepackages(), site.getusersitepackages())
    code = "import torch; assert torch.cuda.is_available(), f'{torch.__version__} finds no GPU'"
    try:
        session.run("python", "-c", code)
    except nox.command.CommandFailed:
        session.error("Install nox beside a CUDA build of torch, on a machine with a GPU.")
    session.install(*editable(PACKAGES))  # no constraints: they would replace that torch
    session.run("pytest", "-q", "-k", "cuda", env=BYTECODE)
    session.run("python", "tests/benchmarks/bench_gpu.py", *session.posargs, env=FULL_SPEED)


@nox.session(default=False, reuse_venv=False, requires=["libraries"], allow_parallel=True)
@nox.parametrize("job", list(MAIN_JOBS), ids=list(MAIN_JOBS))
@nox.parametrize("source", ["wheels", "git"], ids=["wheels", "git"])
def packaging(session: nox.Session, source: str, job: str) -> None:
    """Install a package from built wheels or the last commit, and run it outside the checkout."""
    link(session, LIBRARIES)
    packages, commands = MAIN_JOBS[job]
    folders = ["packages/core", *packages]
    with tempfile.TemporaryDirectory() as outside:
        if source == "wheels":
            build = ["wheel", "-q", "--no-deps", "-w", outside, *(f"./{x}" for x in folders)]
            session.run("python", "-m", "pip", *build, env=BYTECODE)
            pip(session, *Path(outside).glob("*.whl"))
        else:
            pip(session, *(f"git+{ROOT.as_uri()}#subdirectory={folder}" for folder in folders))
        with session.chdir(outside):
            for command in commands:
                variables = ONE_CORE | {"CORTEXRUN_CACHE": str(Path(outside, "cache"))}
                session.run("cortex-run", *shlex.split(command), env=variables)
    shutil.rmtree(session.virtualenv.location)


@nox.session(default=False, reuse_venv=False)
def readme(session: nox.Session) -> None:
    """Run the README's first command as it is written, in a new clone and a bare environment."""
    with tempfile.TemporaryDirectory() as outside, session.chdir(outside):
        session.run("git", "clone", "--quiet", str(ROOT), "clone", external=True)
        line = re.search(r"^pip install .*cortex-run .*", Path("clone/README.md").read_text(), re.M)
        variables = {"CORTEXRUN_CACHE": str(Path(outside, "cache"))}
        session.run("sh", "-c", f"cd clone && {line[0]}", env=variables, external=True)
    shutil.rmtree(session.virtualenv.location)
