"""Copy a leaderboard with ablations into docs/leaderboard.md.

python docs/scripts/leaderboard_pages.py LEADERBOARD_FOLDER
"""

import math
import sys

from common import fill, table

import cortexrun

SENSES = {"vision-rf": "V1", "audio-a1": "A1", "touch-s1": "S1"}
NOT_SHOWN = ["±", "Peak (Hz)", "FM direction floor", "Mass floor"]


def spelt(value, heading):
    if isinstance(value, str):
        return f"`{value}`" if heading == "Learner" else value
    return "-" if math.isnan(value) else f"{value:.{1 if '%' in heading else 2}f}"


def scores(rows):
    """Spell each row's selection score with half its interval."""
    pairs = zip(rows["Score"], rows["±"], strict=True)
    return ["-" if math.isnan(x) else f"{x:.2f} ±{half:.2f}" for x, half in pairs]


def learners(rows):
    rows = rows.assign(Score=scores(rows)).drop(columns=NOT_SHOWN, errors="ignore")
    header = list(rows)
    return table(
        header,
        [list(map(spelt, row, header, strict=False)) for row in rows.itertuples(index=False)],
    )


def ablations(tables):
    """Tabulate the score after each change, with a column for each sense."""
    changes = {}
    for sense in SENSES:
        rows = tables[f"{sense}-ablations"].rows
        for label, score in zip(rows["Model"], scores(rows), strict=True):
            if label not in ("The default", "No learning"):
                changes.setdefault(label.partition(" (")[0], {})[sense] = score
    rows = [[label, *(x.get(sense, "") for sense in SENSES)] for label, x in changes.items()]
    return table(["Change", *SENSES.values()], rows)


def main(folder):
    tables = cortexrun.load(folder).tables
    blocks = {sense: learners(tables[sense].rows) for sense in SENSES}
    fill("leaderboard.md", blocks | {"ablations": ablations(tables)})


if __name__ == "__main__":
    main(sys.argv[1])
