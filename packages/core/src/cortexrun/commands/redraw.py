"""`cortex-run redraw`: a stored run's figures and report again, with the user's own labels."""

from __future__ import annotations

from pydantic import Field

from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Experiment, File, Names
from cortexrun.results import Result, load


class Redraw(Experiment):
    """Copy a run, and draw its figures with your own labels."""

    name = "redraw"
    positional = ("folder",)

    folder: File = Field(description="A run folder.")
    labels: Names = Field(
        default=(),
        description='Legend entries, axis labels or titles to replace, such as "model=ICA".',
    )

    def run(self) -> Result:
        result = load(self.folder)
        shown = list(dict.fromkeys(x for figure in result.figures for x in figure.labels()))
        changes = dict(_change(entry, shown) for entry in self.labels)
        result.figures = [figure.relabelled(changes) for figure in result.figures]
        return result

    def stamped(self, result: Result) -> Result:
        return result  # it keeps the settings and versions that made its numbers


def _change(entry: str, shown: list[str]) -> tuple[str, str]:
    """Split OLD=NEW. Either may itself hold an equals sign."""
    old = max((label for label in shown if entry.startswith(f"{label}=")), key=len, default=None)
    if old is None:
        raise InputError(
            f"--labels {entry}: give OLD=NEW, where OLD is one of {'; '.join(shown) or 'none'}."
        )
    return old, entry.removeprefix(f"{old}=")
