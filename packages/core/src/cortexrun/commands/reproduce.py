"""`cortex-run reproduce`: a whole paper, assembled from the installed experiments' sections."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from cortexrun.errors import InputError
from cortexrun.findings import Table, borrow_figures, timed
from cortexrun.interfaces.experiment import (
    Device,
    Experiment,
    Names,
    Reproduction,
    keyed_data,
    sections,
)
from cortexrun.lazy import pd
from cortexrun.reports.claims import tally
from cortexrun.results import Result
from cortexrun.sweeps.resume import Resumable


class Reproduce(Resumable):
    """Reproduce a paper, and set each of our numbers beside its own."""

    name = "reproduce"
    positional = ("paper",)

    paper: str = Field(description="The paper, such as saxe2011 or hu-mihalas.")  # type: ignore[misc]
    quick: bool = Field(default=False, description="Use fewer and smaller models.")
    seeds: int | None = Field(default=None, gt=0, le=1000, description="Seeds behind each figure.")
    data: Names = Field(default=(), description="Your corpora, each as KEY=PATH_OR_NAME.")
    device: Device = "auto"

    def default_folder(self) -> Path:
        return Path("runs", f"{self.paper}-quick" if self.quick else self.paper)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._data()
        return self

    def work(self, folder: Path) -> Result:
        parts, seconds = {}, dict[str, float]()
        for kind in self._sections():
            own = folder / "work" / kind.name
            with timed(seconds, kind.name):
                request = Reproduction(own, self.quick, self._data(), self.seeds, self.device)
                parts[kind.name] = kind.reproduce(request)
        first, *others = parts.values()
        return replace(joined(self.paper, parts) if others else first, seconds=seconds)

    def _data(self) -> dict[str, list[str]]:
        keys = dict.fromkeys(key for kind in self._sections() for key in kind.data_keys)
        return keyed_data(self.data, list(keys))

    def _sections(self) -> list[type[Experiment]]:
        if self.paper not in (papers := sections()):
            raise InputError(
                f"No installed package reproduces {self.paper!r}. Installed: "
                f"{', '.join(sorted(papers)) or 'none'}."
            )
        return papers[self.paper]


def joined(paper: str, parts: dict[str, Result]) -> Result:
    """Merge sections into one result, each one's files and metrics named after it."""
    claims = {name: x.tables["claims"] for name, x in parts.items() if "claims" in x.tables}
    verdicts = [f"{name}: {tally(table)}." for name, table in claims.items()]
    if len(claims) > 1:
        verdicts.insert(0, f"In all: {tally(Table(pd.concat(x.rows for x in claims.values())))}.")
    whole = Result(title=f"Reproduction of {paper}", notes=verdicts)
    for name, part in parts.items():
        whole.metrics |= {f"{name}/{key}": x for key, x in part.metrics.items()}
        for key, table in part.tables.items():
            whole.tables[f"{name}-{key}"] = replace(table, section=part.title)
        figures = [figure.model_copy(update={"section": part.title}) for figure in part.figures]
        borrow_figures(whole, replace(part, figures=figures), name)
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.warnings += [f"{name}: {warning}" for warning in part.warnings]
        whole.draw_on(part)
    return whole
