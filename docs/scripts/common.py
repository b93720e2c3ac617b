"""What the scripts behind the manual's tables share. Run them from the repository's root."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from cortexrun.reports.drawing import draw, styled
from cortexrun.senses import sense as senses
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.trials import run_plan


def runs(experiment, work, seeds, **settings):
    """Return a result for each seed. Those already in the work folder are not run again."""
    plan = Plan(experiment=experiment, settings=settings, grid={"seed": list(seeds)})
    return [trial.result for trial in run_plan(plan, work, keep="runs")]


def mean(results, metric, form=".2f"):
    """Spell a metric's mean over results, or nothing if it was not measured."""
    values = [result.metrics[metric] for result in results if metric in result.metrics]
    return format(np.mean(values), form) if values else ""


def table(header, rows):
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def headline(sense, results):
    """Spell the means of the metrics that a sense shows on the leaderboard, by their headings."""
    return {
        label: mean(results, metric, ".0f" if "%" in label or "Hz" in label else ".2f")
        for metric, label in senses.sense(sense).headline.items()
    }


def print_headlines(sense, variants):
    """Print each variant's headline scores, for the sentences that quote them."""
    for name, results in variants.items():
        print(name, headline(sense, results))


def fill(page, blocks):
    """Rewrite the marked blocks of one of the manual's pages that `blocks` has text for."""
    path = Path("docs", page)
    for name, text in blocks.items():
        marked = rf"(<!-- written by the script: {re.escape(name)} -->).*?(<!-- end -->)"
        page, count = re.subn(marked, rf"\1\n\n{text}\n\n\2", path.read_text(), flags=re.DOTALL)
        assert count == 1, f"{path} needs one block called {name}"
        path.write_text(page)


def save(result, name, target=None):
    """Draw one of a result's figures into docs/figures."""
    figure = next(figure for figure in result.figures if figure.name == name)
    path = f"docs/figures/{target or name}.png"
    image = io.BytesIO()
    with styled():
        stamp = "simulated data" * result.shows_simulated(figure)
        draw(figure, result.arrays, stamp).savefig(image, dpi=130)
    Image.open(image).convert("RGB").quantize(256).save(path, optimize=True)
