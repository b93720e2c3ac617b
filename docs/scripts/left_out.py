"""Choose matching pursuit's own settings on two senses, and score them on the third.

python docs/scripts/left_out.py VAN_HATEREN_CROPS NATURAL SPEECH WORK_FOLDER
"""

import itertools
import sys
from pathlib import Path

import pandas as pd
from common import print_headlines, runs

from cortexrun.senses import sense as senses
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.selection import Rule, errors
from cortexrun.sweeps.trials import run_plan

GRID = {"active": [10, 20, 32], "wiring_cost": [0.1, 0.3, 0.6]}  # each sense's own choices


def ranks(name, settings, work):
    """Rank the grid's points by a sense's selection score, on the odd half."""
    sense = senses.sense(name)
    plan = Plan(experiment=name, settings=settings | {"half": "odd"}, grid=GRID)
    results = [trial.result for trial in run_plan(plan, work)]
    rule = Rule.from_errors(sense, [errors(sense, result) for result in results])
    return pd.Series([rule.score(result) for result in results]).rank()


def main(images, sounds, work):
    data = {"vision-rf": {"data": images}, "audio-a1": {"data": sounds}, "touch-s1": {}}
    shared = {name: {**senses.sense(name).sweep_settings, **x} for name, x in data.items()}
    found = pd.DataFrame({name: ranks(name, x, work) for name, x in shared.items()})
    points = [dict(zip(GRID, x, strict=True)) for x in itertools.product(*GRID.values())]
    for name, settings in shared.items():
        best = found.drop(columns=name).mean(axis=1).idxmin()
        results = runs(name, work, range(100, 105), half="even", **settings, **points[best])
        choice = f"{name}: {points[best]}, ranked {found[name][best]:.0f} of {len(points)} there"
        print_headlines(name, {choice: results})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:4], Path(sys.argv[4]))
