"""Corpora of any size for the benchmarks, and a way to time the command. Linux only.

A corpus is copies of a few distinct files. Links would not do: a linked file counts once.
"""

import itertools
import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from skimage import data

from cortexrun_audio_a1 import soundscape

ROOT = Path(__file__).parents[2]
SOUND_RATE = 44_100
VAN_HATEREN = (1536, 1024)


def clock():
    """Return the time, or with BENCH_CLOCK=cpu the processor time, which suits a busy machine.

    A command times its own stages, always by the wall clock.
    """
    if os.environ.get("BENCH_CLOCK") != "cpu":
        return time.perf_counter()
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def copied(originals, folder, count):
    """Fill a new folder with `count` copies of the original files, taken in turn."""
    folder.mkdir()
    for index, original in zip(range(count), itertools.cycle(originals)):
        shutil.copyfile(original, folder / f"{index:05}{original.suffix}")
    return folder


def write_sound(path, seconds):
    """Write simulated nature and speech, in stereo at 44.1 kHz, in the format of the suffix."""
    corpora = [soundscape.simulate(name, seed=7, clips=6) for name in soundscape.SCENES]
    waves = [next(clip.blocks(SOUND_RATE)) for clips in corpora for clip in clips]
    minute = np.concatenate([0.5 * wave / np.abs(wave).max() for wave in waves])
    stereo = np.resize(np.column_stack([minute, 0.7 * minute]), (60, SOUND_RATE, 2))
    with soundfile.SoundFile(path, "w", SOUND_RATE, 2) as file:
        for second in range(seconds):
            file.write(stereo[second % 60])
    return path


def write_images(folder, suffix):
    """Write four photographs, enlarged to van Hateren's size. All but JPEG are 16-bit grey."""
    paths = []
    for name in ("camera", "grass", "gravel", "brick"):
        image = Image.fromarray(getattr(data, name)())
        deep = np.asarray(image.convert("F").resize(VAN_HATEREN)).clip(0, 255) * 24
        paths.append(folder / f"{name}{suffix}")
        if suffix == ".iml":
            deep.astype(">u2").tofile(paths[-1])
        elif suffix == ".jpg":
            image.resize(VAN_HATEREN).convert("RGB").save(paths[-1], quality=92)
        else:
            Image.fromarray(deep.astype(np.uint16)).save(paths[-1])
    return paths


def write_gloves(folder):
    """Render the clean glove and then four grasps, as JPEG files of 12 megapixels."""
    studio = runpy.run_path(str(ROOT / "packages/touch-s1/tests/conftest.py"))["Studio"]()
    rng, paths = np.random.default_rng(5), []
    for index, contact in enumerate([None, *studio.contacts[:4]]):
        paths.append(folder / f"glove-{index}.jpg")
        studio.photograph(contact, rng).resize((4000, 3000)).save(paths[-1], quality=92)
    return paths


def capped(arguments, cap_bytes=None, **options):
    """Start a process whose heap and other writable memory may not exceed the cap."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap_bytes, cap_bytes))

    words = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(words, preexec_fn=limit if cap_bytes else None, **options)


# A child's own record of its peak starts from its parent's size, so the child reads the kernel's.
_COMMAND = """
import atexit, pathlib, sys
from cortexrun_start import main
status, copy = pathlib.Path("/proc/self/status"), pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: copy.write_text(status.read_text()))
sys.exit(main())
"""


def run_command(arguments, cache, cap_bytes=None, checkout=ROOT):
    """Run a checkout's cortex-run. Return its seconds, peak resident MB and stages' seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        out, status = Path(scratch, "out"), Path(scratch, "status")
        stores = "--help" not in arguments and arguments != ["list"]
        words = ["-c", _COMMAND, status, *arguments, *["--out", out] * stores]
        sources = os.pathsep.join(map(str, checkout.resolve().glob("packages/*/src")))
        environment = os.environ | {"CORTEXRUN_CACHE": str(cache), "PYTHONPATH": sources}
        start = clock()
        if capped(words, cap_bytes, env=environment, stdout=subprocess.DEVNULL).wait():
            sys.exit(f"cortex-run {' '.join(map(str, arguments))} failed.")
        seconds = clock() - start
        stages = json.loads((out / "result.json").read_text())["seconds"] if stores else {}
        return seconds, peak_mb(status), stages


def peak_mb(status=Path("/proc/self/status")):
    """Return the largest resident size that a process has had."""
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
