"""`cortex-run reproduce`: a whole paper, assembled from the installed experiments' sections."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from cortexrun import registry
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Device, Experiment, Names, Reproduction, keyed_data
from cortexrun.lazy import pd
from cortexrun.reports.claims import tally
from cortexrun.results import Result, Table, borrow_figures, timed
from cortexrun.sweeps.resume import write_resumable


class Reproduce(Component):
    """Reproduce a paper, and set each of our numbers beside its own."""

    name = "reproduce"
    positional: ClassVar[tuple[str, ...]] = ("paper",)

    paper: str = Field(description="The paper: saxe2011, hu-mihalas, or one that a plugin adds.")
    quick: bool = Field(default=False, description="Use fewer and smaller models.")
    seeds: int | None = Field(default=None, gt=0, le=1000, description="Seeds behind each figure.")
    data: Names = Field(default=(), description="Your corpora, each as KEY=PATH_OR_NAME.")
    device: Device = "auto"
    out: str | None = Field(default=None, description="Folder to write or resume (None: in runs/).")
    overwrite: bool = Field(
        default=False, description="Replace a report made with other flags; its models are reused."
    )

    def folder(self) -> Path:
        """Return the folder of the work and the report."""
        return Path(self.out or Path("runs", self.paper + "-quick" * self.quick))

    def run(self) -> Result:
        """Do whatever the folder does not hold yet, and write the report."""
        kinds = self._sections()
        data = keyed_data(self.data, list(dict.fromkeys(k for x in kinds for k in x.data_keys)))

        def work(seconds: dict[str, float]) -> Result:
            sections = {}
            for kind in kinds:
                own = self.folder() / "work" / kind.name
                with timed(seconds, kind.name):
                    request = Reproduction(own, self.quick, data, self.seeds, self.device)
                    sections[kind.name] = kind.reproduce(request)
            return sections[kinds[0].name] if len(kinds) == 1 else joined(self.paper, sections)

        return write_resumable(self, work)

    def _sections(self) -> list[type[Experiment]]:
        kinds = [kind for kind in registry.experiments().values() if kind.paper == self.paper]
        # A section that reads no data of its own builds on the others, so it comes after them.
        kinds.sort(key=lambda kind: (not kind.data_keys, kind.name))
        if not kinds or not kinds[0].data_keys:
            papers = {kind.paper for kind in registry.experiments().values() if kind.data_keys}
            raise InputError(
                f"No installed package reproduces {self.paper!r}. Installed: "
                f"{', '.join(sorted(filter(None, papers))) or 'none'}."
            )
        return kinds


def joined(paper: str, sections: dict[str, Result]) -> Result:
    """Merge sections into one result, each one's files and metrics named after it."""
    claims = {name: x.tables["claims"] for name, x in sections.items() if "claims" in x.tables}
    verdicts = [f"{name}: {tally(table)}." for name, table in claims.items()]
    if len(claims) > 1:
        verdicts.insert(0, f"In all: {tally(Table(pd.concat(x.rows for x in claims.values())))}.")
    whole = Result(title=f"Reproduction of {paper}", notes=verdicts)
    for name, part in sections.items():
        whole.metrics |= {f"{name}/{key}": x for key, x in part.metrics.items()}
        for key, table in part.tables.items():
            whole.tables[f"{name}-{key}"] = replace(table, section=part.title)
        figures = [figure.model_copy(update={"section": part.title}) for figure in part.figures]
        borrow_figures(whole, replace(part, figures=figures), name)
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.warnings += [f"{name}: {warning}" for warning in part.warnings]
        whole.data += [source for source in part.data if source not in whole.data]
        whole.citations += part.citations
        whole.device = part.device if part.data else whole.device
    return whole
