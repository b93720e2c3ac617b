"""`cortex-run measure`: a sense's measures, for fields that were recorded or learned elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NoReturn, Self

from pydantic import Field

from cortexrun import registry
from cortexrun.components import combine
from cortexrun.errors import InputError
from cortexrun.files import holds_our_record, user_path
from cortexrun.findings import Source, timed
from cortexrun.interfaces.analysis import Fields, Recording
from cortexrun.interfaces.experiment import CellsFile, Experiment, File, Seed
from cortexrun.lazy import np
from cortexrun.results import Result, load
from cortexrun.senses import denoising, scoring
from cortexrun.senses import sense as senses
from cortexrun.senses.field_files import FieldFile, Maps
from cortexrun.senses.populations import add_comparison

_RUN_FIELDS = "fields.npy"
_FEWEST_BINS = 64  # in which noise can be told from a field

Origin = Literal["auto", "recorded", "learned"]


@dataclass(frozen=True)
class _Population:
    """Fields ready to be measured, with sentences on their reading and columns for units.csv."""

    fields: Fields
    notes: list[str]
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    simulated: bool = False


class Measure(FieldFile, Experiment):
    """Measure your own receptive fields, and score them against cortex."""

    name = "measure"
    positional = ("sense", "file")
    selectors = ("sense",)

    sense: str = Field(description="The sense whose measures to use (see `cortex-run list`).")
    file: File = Field(description="The fields: an NPY, NPZ or MAT file, or a run folder.")
    origin: Origin = Field(
        default="auto",
        description="Recorded fields lose their resting level and noise; learned weights are "
        "measured as they are. auto takes a run's fields and small kernels for learned.",
    )
    against: File | None = Field(
        default=None,
        description="Other fields to compare these with: a run folder, or a file laid out as "
        "the first is.",
    )
    against_origin: Origin = Field(default="auto", description="--origin of those other fields.")
    cells: CellsFile = None
    seed: Seed = 0

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        if "sense" not in given:
            return cls
        name = str(given["sense"])
        return combine(cls, [_recording(name), *registry.analyses(name)], {})

    def sources(self) -> list[Source]:
        files = [name and _fields_file(name) for name in (self.file, self.against)]
        return scoring.file_sources(*files, self.cells)

    def run(self) -> Result:
        analyses = [self.part(kind) for kind in registry.analyses(self.sense)]
        cells = scoring.own_cells(self.cells, analyses)
        seconds: dict[str, float] = {}
        with timed(seconds, "reading"):
            these = self._population(self.file, self.origin)
            others = self._population(self.against, self.against_origin) if self.against else None
        fields = replace(these.fields, cells=cells)
        with timed(seconds, "measuring"):
            found = scoring.with_methods(scoring.measure_all(analyses, fields), analyses)
            control = replace(fields, values=_scrambled(fields.values, self.seed))
            chance = scoring.measure_all(analyses, control)
            title = f"{self.sense}: the fields in {self.file}"
            result = scoring.gather(title, fields, found, chance)
            result.figures = [x.relabelled({"model": "these fields"}) for x in result.figures]
            result.notes += [*these.notes, "The control is these fields with random phases."]
            if others:
                theirs = scoring.measure_all(analyses, others.fields)
                add_comparison(result, analyses, found, theirs, str(self.against), self.seed)
                result.notes += others.notes
        for place, (name, values) in enumerate(these.columns.items(), start=3):
            result.units.insert(place, name, values)
        result.data, result.seconds = self.sources(), seconds
        for place, population in enumerate((these, others)):
            if population and population.simulated:
                result.data[place] = result.data[place].model_copy(update={"simulated": True})
        senses.sense(self.sense).credit(result)
        return result

    def _population(self, name: str, origin: Origin) -> _Population:
        path, recording = user_path(name), self.part(_recording(self.sense))
        folder = _run_folder(name)
        if folder and origin != "recorded" and not self._describes_runs():
            run = load(folder)
            if run.sense_name() == self.sense and "fields" in run.arrays:
                return self._from_run(run, folder)
            if path.is_dir():
                raise InputError(
                    f"{folder} is a run of {run.sense_name()}, and holds no fields of "
                    f"{self.sense}. Give a run of that sense, or a file."
                )
        if path.is_dir():
            raise InputError(
                f"The run {folder} is measured as it describes its own fields. Leave out the flags "
                f"that describe fields, or give {path / _RUN_FIELDS} and all of them."
            )
        reader = FieldFile(unit_axis="first") if folder else self.part(FieldFile)
        maps = reader.read(path, recording)
        if origin == "auto":
            too_small = maps.values[0].size < _FEWEST_BINS
            learned = folder or maps.kernels or too_small or not recording.localised
            origin = "learned" if learned else "recorded"
        return self._prepared(maps, recording, recorded=origin == "recorded")

    def _describes_runs(self) -> bool:
        """Say whether flags describe the fields although every input is a run, and not a file."""
        flags = _recording(self.sense).model_fields
        given = any(getattr(self, name) != info.default for name, info in flags.items())
        return given and all(_run_folder(name) for name in (self.file, self.against) if name)

    def _prepared(self, maps: Maps, recording: Recording, *, recorded: bool) -> _Population:
        recording.describe(np.zeros_like(maps.values[:1]))  # flags are refused before the work
        if recorded:
            clean = denoising.denoise(maps.values)
            values, absent, columns, note = clean.fields, clean.absent, clean.columns(), str(clean)
            note += " For weights that a model learned, give --origin learned."
            rested = maps.values - clean.resting_level[:, None, None]
        else:
            empty = np.flatnonzero(np.isnan(maps.values).all(axis=(1, 2))).tolist()
            values = rested = denoising.filled(maps.values)
            absent, columns = dict.fromkeys(empty, denoising.EMPTY), {}
            note = "They are measured as they are. If they hold noise, give --origin recorded."
        geometry = recording.describe(np.nan_to_num(rested))[1]
        values = recording.describe(_in_single_precision(values))[0]
        fields = Fields(
            np.ascontiguousarray(values, np.float32), geometry, self.seed, absent=absent
        )
        account = f"{maps.account} {recording.account(geometry)}".strip()
        return _Population(fields, [account, note], columns)

    def _from_run(self, run: Result, folder: Path) -> _Population:
        reasons = run.units["reason"][: len(run.fields)].items()
        absent = {int(str(unit)): reason for unit, reason in reasons if reason in denoising.REASONS}
        note = "Read {} fields of {} x {} bins from the run {}.".format(*run.fields.shape, folder)
        fields = Fields(np.array(run.fields), run.geometry, self.seed, absent=absent)
        # The fields of `predict` come from its first input, the neurons, and owe its model nothing.
        inputs = run.data[:1] if run.settings.get("experiment") == "predict" else run.data
        return _Population(fields, [note], simulated=any(x.simulated for x in inputs))


def _run_folder(name: str) -> Path | None:
    """Return the folder that is named, or the run whose fields.npy is."""
    path = user_path(name)
    if path.is_dir():
        return path
    return path.parent if path.name == _RUN_FIELDS and holds_our_record(path.parent) else None


def _fields_file(name: str) -> str | Path:
    return Path(name, _RUN_FIELDS) if user_path(name).is_dir() else name


def _in_single_precision(values: np.ndarray) -> np.ndarray:
    """Rescale fields in units so extreme that single precision would not hold their squares."""
    peak = float(np.abs(values).max())
    return (values / peak if peak and not 1e-15 < peak < 1e15 else values).astype(np.float32)


def _scrambled(fields: np.ndarray, seed: int) -> np.ndarray:
    """Return fields (units, rows, columns) with the same amplitude spectra and random phases."""
    noise = np.random.default_rng(seed).standard_normal(fields.shape, np.float32)
    phases = np.exp(1j * np.angle(np.fft.rfft2(noise)))
    return np.fft.irfft2(np.fft.rfft2(fields) * phases, fields.shape[1:]).astype(np.float32)


class _AsStored(Recording):
    """For a sense with no Recording of its own: the fields as they are, with no geometry."""

    name = "as-stored"

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        return values, _NoGeometry()


class _NoGeometry(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise InputError(
            f"This sense's measures need the fields' {key!r}, which a file does not hold. Give "
            "the sense a Recording that describes it."
        )


def _recording(sense: str) -> type[Recording]:
    return senses.sense(sense).recording or _AsStored
