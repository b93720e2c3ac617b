"""A result: findings with their model and inner runs, and the run folder that holds them."""

from __future__ import annotations

import itertools
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cortexrun import registry
from cortexrun.errors import InputError
from cortexrun.files import user_path
from cortexrun.findings import Findings, timed
from cortexrun.learners.model import Model
from cortexrun.storage import atomic
from cortexrun.storage.format import MODEL, read_findings, read_record, write_findings
from cortexrun.support.cache import cache_folder, remove_abandoned


@dataclass(repr=False)
class Result(Findings):
    """All that an experiment found, with the `model` that it fitted.

    `children` are saved as run folders inside this one.
    """

    model: Model | None = None
    children: dict[str, Result] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        from cortexrun.reports.html import result_html

        return result_html(self)

    def respond(
        self,
        stimuli: Any,
        *,
        rate: float | None = None,
        level: float | None = None,
        layer: str = "code",
        stride: int | None = None,
    ) -> Any:
        """Show raw stimuli to the run's receptors, whitening and units; numpy or torch in and out.

        Images give (images, units, rows, columns), with units `stride` pixels apart: by default
        half a field. Waveforms at `rate` Hz give (sounds, units, frames), and contact maps (maps,
        units). Each is taken relative to its own level, unless `level` gives one for all. `layer`
        is the learner's own code, the linear drive, the firing rate or the receptors.
        """
        subject = self.sense().subject(self, (layer,), stride)
        responses = subject.respond(stimuli, rate=rate, level=level)[layer]
        return responses.to(stimuli.device) if hasattr(stimuli, "detach") else responses.numpy()

    def guard_model(self) -> None:
        """Have the model's `transform` refuse what this run's sense knows to be no sample."""
        kind = registry.experiments().get(self.settings.get("experiment", ""))
        if self.model and kind and getattr(kind, "presentation", None):
            mean = self.model.whitening.mean.reshape(self.model.shape)
            check = partial(kind.presentation.check_samples, dict(self.settings), mean)
            self.model = replace(self.model, check=check)

    def sense(self) -> Any:
        """Return the Sense class whose stimuli this result's model learned from."""
        if self.model is None:
            inner = f" Use one of its runs: {', '.join(self.children)}." if self.children else ""
            raise InputError(f"{self.title!r} holds no model that could respond.{inner}")
        kind = registry.experiment(self.settings.get("experiment", ""))
        # Another experiment's run, as of altered rearing, has all the settings of its dataset.
        for sense in (kind, *registry.experiments().values()):
            dataset = getattr(sense, "dataset", None)
            if dataset and (sense is kind or dataset.model_fields.keys() <= self.settings.keys()):
                return sense
        raise InputError(f"The sense of {self.title!r} is not installed. Install its package.")

    def sense_name(self) -> str:
        if self.model:
            with suppress(InputError):  # its package need not be installed
                return str(self.sense().name)
        return super().sense_name()

    def save(self, folder: str | Path, *, overwrite: bool = False, report: bool = True) -> Path:
        """Write the run folder, which appears whole or not at all, and return its path."""
        folder = user_path(folder)
        atomic.publish(partial(_write, self, report=report), folder, overwrite=overwrite)
        return folder


def load(folder: str | Path) -> Result:
    """Open a run folder. No code in it is run."""
    folder = user_path(folder)
    record = read_record(folder)
    result = Result(
        **vars(read_findings(folder, record)),
        model=Model.load(folder / MODEL) if record.model else None,
        children={name: load(folder / name) for name in record.children},
    )
    result.guard_model()
    return result


def save_or_rescue(result: Result, folder: Path, *, overwrite: bool = False) -> None:
    """Save a result that took work. If that fails, keep it elsewhere and say where."""
    try:
        result.save(folder, overwrite=overwrite)
    except Exception as error:
        # Any other error comes from drawing, and would only come again.
        drawable = isinstance(error, InputError)
        cause = str(error) if drawable else f"The report could not be drawn: {error!r}."
        name = f"{folder.name or 'run'}-rescued-{secrets.token_hex(3)}"
        places = folder.parent, cache_folder() / "rescued", Path(tempfile.gettempdir())
        # A disk with no room for the figures may still have room for the numbers.
        for report, place in itertools.product([True, False] if drawable else [False], places):
            try:
                kept = result.save(place / name, report=report)
            except InputError:
                continue
            raise InputError(f"{cause} The finished result is in {kept}.") from error
        raise
    remove_abandoned(folder.parent)


def save_into(result: Result, folder: Path, *, report: bool = True) -> None:
    """Write a result into a folder of resumable work, in place of the summary that was there."""
    atomic.publish_into(partial(_write, result, report=report), folder)


def _write(result: Result, folder: Path, *, report: bool) -> None:
    folder.mkdir()
    if result.model:
        result.model.save(folder / MODEL)
    for name, child in result.children.items():
        _write(child, folder / name, report=report)
    drawing: dict[str, float] = {}
    if report:
        from cortexrun.reports.html import write_report

        with timed(drawing, "report"):
            write_report(result, folder)
    result = replace(result, seconds=result.seconds | drawing)
    write_findings(result, folder, model=bool(result.model), children=list(result.children))
