"""Whole commands from an empty cache, report included, beside another checkout of cortex-run.

    python tests/benchmarks/bench_commands.py [CHECKOUT] [--only NAME ...] [--repeats 2]

Both checkouts run from their source, with the installed libraries. They take turns, and each time
is the best of the repeats, so the first may compile. Reproduce and leaderboard take many minutes,
and run only if they are named.
"""

import argparse
import tempfile
from pathlib import Path

from workloads import ROOT, run_command

COMMANDS = {
    "audio-a1": "audio-a1 --algo sparse-rbm",
    "vision-rf": "vision-rf",
    "touch-s1": "touch-s1",
    "plasticity": "plasticity --rearing goggle",
    "reproduce": "reproduce saxe2011 --quick",
    "leaderboard": "leaderboard",
}


def cold(command, checkout):
    """Return a command's seconds, and a phrase with those of its stages."""
    with tempfile.TemporaryDirectory() as cache:
        seconds, _, stages = run_command(command.split(), cache, checkout=checkout)
    return seconds, ", ".join(f"{name} {x:.1f}" for name, x in stages.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", nargs="?", type=Path, help="the checkout to compare with")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS)[:4])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    checkouts = [ROOT, *filter(None, [options.checkout])]
    if not (checkouts[-1] / "packages/core/src").is_dir():
        parser.error(f"{options.checkout} is not a checkout of cortex-run.")
    for name in options.only:
        turns = [[cold(COMMANDS[name], x) for x in checkouts] for _ in range(options.repeats)]
        best = [min(times) for times in zip(*turns, strict=True)]
        ratio = f": {best[1][0] / best[0][0]:.2f} times as fast" if options.checkout else ""
        print(f"\ncortex-run {COMMANDS[name]}{ratio}")
        for checkout, (seconds, stages) in zip(checkouts, best, strict=True):
            print(f"  {seconds:6.1f} s  {checkout}  ({stages})", flush=True)


if __name__ == "__main__":
    main()
