"""Copy leaderboards with ablations into docs/leaderboard.md.

python docs/scripts/leaderboard_pages.py LEADERBOARD_FOLDER ...
"""

import sys

import pandas as pd
from common import fill, table

import cortexrun

SENSES = {"vision-rf": "V1", "audio-a1": "A1", "touch-s1": "S1"}
NOT_SHOWN = ["±", "Peak (Hz)", "FM direction floor", "Mass floor", "Histograms", "Receptors alone"]


def spelt(value, heading):
    if pd.isna(value):
        return "-"
    if isinstance(value, str):
        return f"`{value}`" if heading in ("Learner", "Model") else value
    digits = 0 if "%" in heading or "rank" in heading else 2
    return f"{value:.{3 if heading in ('CCnorm', 'Untrained') else digits}f}"


def shown(rows):
    rows = rows.drop(columns=NOT_SHOWN, errors="ignore")
    return table(list(rows), [[spelt(x[name], name) for name in rows] for _, x in rows.iterrows()])


def scores(rows):
    """Spell each row's selection score with half its interval."""
    pairs = zip(rows["Score"], rows["±"], strict=True)
    return ["-" if pd.isna(x) else f"{x:.2f} ±{half:.2f}" for x, half in pairs]


def ablations(tables):
    """Tabulate the score after each change, with a column for each sense."""
    changes = {}
    for sense in SENSES:
        rows = tables[f"{sense}-ablations"].rows
        for label, score in zip(rows["Model"], scores(rows), strict=True):
            changes.setdefault(label.partition(" (")[0], {})[sense] = score
    rows = [[label, *(x.get(sense, "") for sense in SENSES)] for label, x in changes.items()]
    return table(["Change", *SENSES.values()], rows)


def main(folders):
    tables = {name: x for folder in folders for name, x in cortexrun.load(folder).tables.items()}
    blocks = {x: shown(tables[x].rows.assign(Score=scores)) for x in SENSES}
    blocks |= {name: shown(x.rows) for name, x in tables.items() if name.endswith("-held-out")}
    fill("leaderboard.md", blocks | {"ablations": ablations(tables)})


if __name__ == "__main__":
    main(sys.argv[1:])
