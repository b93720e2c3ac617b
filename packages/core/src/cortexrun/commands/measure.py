"""`cortex-run measure`: a sense's measures, for fields that were recorded or learned elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NoReturn, Self

from pydantic import Field, PositiveInt

from cortexrun import registry
from cortexrun.arrays import as_stack, read_array, require_finite
from cortexrun.components import combine
from cortexrun.errors import InputError
from cortexrun.files import user_path
from cortexrun.findings import Source, timed
from cortexrun.interfaces.analysis import Fields, Recording
from cortexrun.interfaces.experiment import CellsFile, Experiment, File, Seed
from cortexrun.lazy import np
from cortexrun.learners.base import MAX_UNITS
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses

MAX_FIELD_VALUES = 2**28


class Measure(Experiment):
    """Measure your own receptive fields, and score them against cortex."""

    name = "measure"
    positional = ("sense", "file")
    selectors = ("sense",)

    sense: str = Field(description="The sense whose measures to use (see `cortex-run list`).")
    file: File = Field(description="The fields: an NPY, NPZ or MAT file.")
    variable: str | None = Field(default=None, description="Which of the file's arrays to read.")
    unit_axis: Literal["auto", "first", "last"] = Field(
        default="auto", description="The axis along which the units lie."
    )
    shape: tuple[PositiveInt, PositiveInt] | None = Field(
        default=None, description="Rows and columns of one field, as it is stored in the file."
    )
    cells: CellsFile = None
    seed: Seed = 0

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        if "sense" not in given:
            return cls
        name = str(given["sense"])
        return combine(cls, [_recording(name), *registry.analyses(name)], {})

    def sources(self) -> list[Source]:
        return scoring.file_sources(self.file, self.cells)

    def run(self) -> Result:
        analyses = [self.part(kind) for kind in registry.analyses(self.sense)]
        recording, stored = self.part(_recording(self.sense)), self._read()
        values, geometry = recording.describe(stored)
        cells = scoring.own_cells(self.cells, analyses)
        fields = Fields(np.ascontiguousarray(values, np.float32), geometry, self.seed, cells=cells)
        noise = np.random.default_rng(self.seed).standard_normal(stored.shape, np.float32)
        seconds: dict[str, float] = {}
        with timed(seconds, "measuring"):
            found = scoring.measure_all(analyses, fields)
            control = replace(fields, values=recording.describe(noise)[0].astype(np.float32))
            chance = scoring.measure_all(analyses, control)
        result = scoring.gather(f"{self.sense}: the fields in {self.file}", fields, found, chance)
        result.notes.append(
            f"Read {len(stored)} fields of {stored.shape[1]} x {stored.shape[2]} bins. "
            "The random control is white noise of that shape."
        )
        result.data, result.seconds = self.sources(), seconds
        senses.sense(self.sense).credit(result)
        return result

    def _read(self) -> np.ndarray:
        path = user_path(self.file)
        array, usual = read_array(path, self.variable), _recording(self.sense).usual_shape
        stack = as_stack(array, path, self.unit_axis, self.shape, usual=usual)
        if len(stack) > MAX_UNITS or stack.size > MAX_FIELD_VALUES:
            raise InputError(
                f"{path} holds fields of shape {stack.shape}; the limit is {MAX_UNITS:,} fields "
                f"and {MAX_FIELD_VALUES:,} values. Check --unit-axis, or split the file."
            )
        require_finite(stack, str(path))
        peak = max(abs(float(stack.min())), abs(float(stack.max())))
        if peak and not 1e-15 < peak < 1e15:  # single precision must hold their squares
            stack = stack / peak
        return np.array(stack, np.float32)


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
