"""`cortex-run rerun`: a stored run's settings, run again."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Experiment, File, Trust, build, refuse_code
from cortexrun.lazy import np
from cortexrun.results import Result, load


class Rerun(Experiment):
    """Run a run folder's settings with today's code, and say how far the fields differ."""

    name = "rerun"
    positional = ("stored",)

    stored: File = Field(description="The run folder, or that of one model of a sweep.")
    trust: Trust = False

    def default_folder(self) -> Path:
        name = Path(self.stored).resolve().name
        names = (Path("runs", f"{name}-again-{n}") for n in itertools.count(1))
        return next(path for path in names if not path.exists())

    def stamped(self, result: Result) -> Result:
        return result  # it bears the settings that were run again

    def run(self) -> Result:
        earlier = load(self.stored)
        settings = self._settings(earlier)
        result = build(settings.pop("experiment"), settings).perform()
        checksums = {source.name: source.checksum for source in earlier.data}
        result.warnings += [
            f"{x.name} has changed since {self.stored} was run."
            for x in result.data
            if checksums.get(x.name, x.checksum) != x.checksum and not x.simulated
        ]
        if "fields" in earlier.arrays and "fields" in result.arrays:
            gap = _gap(earlier.fields, result.fields)
            result.notes.append(f"Run again from {self.stored}: the fields {gap}.")
        elif shared := earlier.metrics.keys() & result.metrics.keys():
            same = sum(earlier.metrics[name] == result.metrics[name] for name in shared)
            result.notes.append(
                f"Run again from {self.stored}, which has no fields of its own: {same} of "
                f"{len(shared)} metrics are identical."
            )
        return result

    def _settings(self, earlier: Result) -> dict[str, Any]:
        settings = dict(earlier.settings)
        if "experiment" not in settings or "grid" in settings:
            raise InputError(
                f"{self.stored} is not a single run. Give the folder of one of its models, or "
                "repeat the command that made it with a new --out."
            )
        if not self.trust:
            refuse_code(self.stored, settings)
        if "trust" in settings:  # a folder cannot vouch for itself
            settings["trust"] = self.trust
        return settings


def _gap(earlier: np.ndarray, again: np.ndarray) -> str:
    if earlier.shape != again.shape:
        return "have another shape"
    if np.array_equal(earlier, again):
        return "are identical"
    return (
        f"differ by up to {np.abs(again - earlier).max() / np.abs(earlier).max():.2g} of their peak"
    )
