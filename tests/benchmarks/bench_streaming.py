"""Run corpora that are larger than memory through the command, under a cap of 4 GB.

python tests/benchmarks/bench_streaming.py [sound] [images]

The sound is ten files of an hour each (simulated, stereo WAV at 44.1 kHz), and the images are 4,000
in van Hateren's format. workloads.py says how they are made. Settings are the defaults, and the
cache starts empty. The temporary folder needs 14 GB.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import capped, copied, run_command, write_images, write_sound

CAP_BYTES = 4 * 10**9


def sound(work):
    hour = write_sound(work / "hour.wav", 3600)
    return "Ten hours of sound", "audio-a1", copied([hour], work / "corpus", 10)


def images(work):
    originals = write_images(work, ".iml")
    return "4,000 images of 1536 x 1024", "vision-rf", copied(originals, work / "corpus", 4000)


def main():
    corpora = {"sound": sound, "images": images}
    chosen = [corpora[name] for name in sys.argv[1:] or corpora]
    greedy = capped(["-c", f"bytearray({CAP_BYTES})"], CAP_BYTES, stderr=subprocess.PIPE)
    if b"MemoryError" not in greedy.communicate()[1]:
        sys.exit("This system does not enforce the cap on memory.")
    print("| Corpus | Its files, GB | Command, s | Of which sampling, s | Peak memory, GB |")
    print("|---|---|---|---|---|")
    for make in chosen:
        with tempfile.TemporaryDirectory() as work:
            label, sense, corpus = make(Path(work))
            size = sum(file.stat().st_size for file in corpus.iterdir())
            seconds, peak, stages = run_command([sense, "--data", corpus], work, CAP_BYTES)
        print(
            f"| {label} | {size / 1e9:.1f} | {seconds:.0f} | {stages['sampling']:.0f} "
            f"| {peak / 1000:.2f} |",
            flush=True,
        )
        if peak * 1e6 > CAP_BYTES:
            sys.exit("Mapped files took the command past the cap.")


if __name__ == "__main__":
    main()
