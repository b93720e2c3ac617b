"""Ranks and tables of the leaderboard's held-out tests: predicted neurons, and tuning."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cortexrun.commands.leaderboard.contest import Entry
from cortexrun.commands.leaderboard.held_out import lead_score
from cortexrun.differences import Difference, differences
from cortexrun.findings import Table
from cortexrun.lazy import pd
from cortexrun.reports import display, pairs
from cortexrun.senses.sense import Sense
from cortexrun.sweeps.ranking import mean_metric, ranks_from


@dataclass(frozen=True)
class HeldOutTest:
    """Entries judged on one `score`, whose `heading` is short and whose `label` is in words."""

    score: str
    heading: str
    label: str
    entries: Sequence[Entry]
    higher: bool = False
    simulated: bool = False

    @cached_property
    def means(self) -> dict[str, float]:
        """Each entry's mean over seeds, the best first."""
        means = pd.Series({x.label: mean_metric(x.runs, self.score) for x in self.entries})
        return dict(means.sort_values(ascending=not self.higher, kind="stable"))

    @cached_property
    def differences(self) -> list[Difference]:
        """Every pair's difference, the better mean first."""
        runs = {entry.label: entry.runs for entry in self.entries}
        return differences({label: runs[label] for label in self.means}, [self.score])

    def ranks(self) -> dict[str, int]:
        """Return each learner's rank, the best first. References have none."""
        learners = {entry.label for entry in self.entries if entry.ranked}
        scored = {label for label in learners if not math.isnan(self.means[label])}
        ahead = [x.second for x in self.differences if x.verdict == "better" and x.first in scored]
        ordered = [label for label in self.means if label in learners]
        return ranks_from({x: ahead.count(x) if x in scored else len(scored) for x in ordered})

    def sentence(self) -> str:
        """Name the best learner, or those among which it is undecided."""
        first = [label for label, rank in self.ranks().items() if rank == 1]
        if math.isnan(self.means[first[0]]):
            return f"{self.label}. No learner has a score."
        named = [f"{label} ({display.text(self.means[label])})" for label in first]
        verdict = (
            f"Best: {named[0]}" if len(named) == 1 else f"Undecided between {display.listed(named)}"
        )
        return f"{self.label}. {verdict}."


def held_out_tests(
    sense: type[Sense], fields: Sequence[Entry], predictions: Sequence[Entry]
) -> list[HeldOutTest]:
    """Return a sense's held-out tests, prediction first."""
    tests = []
    if predictions:
        score = lead_score(predictions)
        simulated = any(run.data[0].simulated for x in predictions for run in x.runs)
        label = "Predicting held-out neurons"
        if simulated:
            label = "Predicting simulated neurons, which says nothing of cortex (give --held-out)"
        heading = "CCnorm" if score == "cc_norm" else "Correlation"
        tests.append(HeldOutTest(score, heading, label, predictions, True, simulated))
    tuning = sense.protocol.held_out if sense.protocol else {}
    return tests + [HeldOutTest(k, x, f"Held-out cells, {x}", fields) for k, x in tuning.items()]


def held_out_tables(
    name: str, title: str, tests: Sequence[HeldOutTest], histograms: Mapping[str, float]
) -> dict[str, Table]:
    """Tabulate the tests side by side with the histograms' score, and every pair's difference."""
    rows: dict[str, dict[str, Any]] = {label: {} for label in tests[0].means}
    caption = "Means over seeds. A rank counts the learners clearly ahead of this or a better one."
    for test in tests:
        heading = f"{test.heading} (simulated)" if test.simulated else test.heading
        ranks = test.ranks()
        for entry in test.entries:
            row = rows[entry.label]
            row[heading] = test.means[entry.label]
            row[f"{test.heading} rank"] = str(ranks.get(entry.label, "reference"))
            if test.higher:
                row["Untrained"] = mean_metric(entry.runs, f"{test.score}_control")
                row["Receptors alone"] = mean_metric(entry.runs, f"{test.score}_ln")
        caption += f" {test.heading}: {'higher' if test.higher else 'lower'} is better."
    table = pd.DataFrame.from_dict(rows, orient="index").assign(Histograms=pd.Series(histograms))
    found = [difference for test in tests for difference in test.differences]
    caption += f" {name}-held-out-pairs.csv has every difference with its interval."
    numbers = [
        {"First": x.first, "Second": x.second, "Measure": x.measure} | pairs.interval_cells(x)
        for x in found
    ]
    tables = {
        f"{name}-held-out": Table(table.reset_index(names="Model"), f"{title}: held out", caption)
    }
    return tables | ({f"{name}-held-out-pairs": Table(pd.DataFrame(numbers))} if found else {})
