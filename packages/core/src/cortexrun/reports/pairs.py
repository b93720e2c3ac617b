"""The differences between models, as tables and sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from cortexrun.components import flag
from cortexrun.differences import Difference, Models, differences
from cortexrun.findings import Table
from cortexrun.lazy import pd
from cortexrun.reports import display

_MOST_PAIRS_SHOWN = 120
_KEY = (
    "A verdict is on the first model against the second. It is undecided where the interval of "
    "their difference includes zero. The 95 % intervals cover seeds, units and, where their "
    "number is known, cells."
)
_TOGETHER = " They are widened so that all {count} hold at once with that confidence."


def pair_tables(
    models: Models, prefix: str = "", title: str = "Which is better", section: str = ""
) -> tuple[list[Difference], dict[str, Table]]:
    """Compare all pairs on all scores. `pairs` has the numbers, and `verdicts` is shown."""
    found = differences(models)
    if not found:
        return found, {}
    scores = (score for runs in models.values() for run in runs for score in run.scores)
    labels = {score.name: display.labelled(score) for score in scores}
    pairs = by_pair(found)
    caption = key(found)
    compared = any(not x.reason for x in found)
    if compared and any(len(runs) == 1 for runs in models.values()):
        caption += " One seed cannot show how far whole runs vary, so run several to be sure."
    if len(pairs) == 1:
        title = f"{title}: {found[0].first} against {found[0].second}"
        rows = [{"Measure": labels[x.measure], **interval_cells(x)} for x in found]
        caption += " Where a score should be near a number, the distances from it are compared."
    else:
        rows = [_tally(*pair, group) for pair, group in pairs.items()]
        caption += f" {prefix}pairs.csv has every difference with its interval."
    numbers = pd.DataFrame(map(vars, found)).rename(columns={"value": "difference"})
    shown = title if len(pairs) <= _MOST_PAIRS_SHOWN else ""
    return found, {
        f"{prefix}verdicts": Table(pd.DataFrame(rows), shown, caption, section),
        f"{prefix}pairs": Table(numbers),
    }


def by_pair(found: Sequence[Difference]) -> dict[tuple[str, str], list[Difference]]:
    """Group differences by their two models."""
    pairs: dict[tuple[str, str], list[Difference]] = {}
    for difference in found:
        pairs.setdefault((difference.first, difference.second), []).append(difference)
    return pairs


def key(found: Sequence[Difference]) -> str:
    """Explain the verdicts of differences that were judged together."""
    count = sum(not x.reason for x in found)
    if not count:
        return "These models have no score that can be ranked."
    return _KEY + (_TOGETHER.format(count=count) if count > 1 else "")


def interval_cells(difference: Difference) -> dict[str, Any]:
    """Return a difference as the last cells of a table's row."""
    verdict = ": ".join(filter(None, (difference.verdict, difference.reason)))
    return {
        "Difference": difference.value,
        "Low": difference.low,
        "High": difference.high,
        "Verdict": verdict,
    }


def pair_sentence(first: str, second: str, found: Sequence[Difference]) -> str:
    """Sum up one pair's differences."""
    verdicts: list[str] = [x.verdict for x in found if not x.reason]
    reasons = "; ".join(dict.fromkeys(x.reason for x in found if x.reason))
    if not verdicts:
        return f"{first} and {second} cannot be ranked: {reasons}."
    better, worse, undecided = map(verdicts.count, ("better", "worse", "undecided"))
    words = f"{first} is better than {second} on {better} of {len(verdicts)} measures and worse on "
    words += f"{worse}; {undecided} undecided."
    if undecided == len(verdicts):
        words = f"Undecided: {first} and {second} differ on none of {undecided} measures."
    return words + (f" Not compared on {len(found) - len(verdicts)}: {reasons}." if reasons else "")


def settings_table(settings: Mapping[str, Mapping[str, Any]]) -> Table:
    """Tabulate, for some models, every setting in which any two differ."""
    names = dict.fromkeys(name for own in settings.values() for name in own)
    rows = [[flag(x), *(spelt(own.get(x, "-")) for own in settings.values())] for x in names]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    table = pd.DataFrame(rows, columns=display.headings(["Setting"], settings))
    return Table(table, "Settings that differ", "A dash marks a setting that a model lacks.")


def spelt(value: Any) -> str:
    """Spell a setting's value as on the command line."""
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def as_flags(settings: Mapping[str, Any]) -> str:
    """Spell settings as on the command line."""
    return " ".join(f"{flag(name)} {spelt(value)}" for name, value in settings.items())


def _tally(first: str, second: str, found: Sequence[Difference]) -> dict[str, Any]:
    def measures(verdict: str) -> list[str]:
        return [x.measure for x in found if x.verdict == verdict]

    return {
        "First": first,
        "Second": second,
        "Better on": ", ".join(measures("better")) or "-",
        "Worse on": ", ".join(measures("worse")) or "-",
        "Undecided": len(measures("undecided")),
        "Not compared": len(measures("not compared")),
    }
