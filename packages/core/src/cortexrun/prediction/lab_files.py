"""A lab's own recordings: stimuli with counts or with spike times, and the stimuli's groups."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from cortexrun.arrays import SUFFIXES
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.files import file_corpus, read_bytes, user_path
from cortexrun.interfaces.experiment import File, Names
from cortexrun.interfaces.neurons import Neurons, NeuronSource, Stimuli
from cortexrun.lazy import np
from cortexrun.prediction import spike_times
from cortexrun.support.array_files import read_variable
from cortexrun.support.fills import fill_values
from cortexrun.tables import MAX_BYTES, Columns, read_columns

_TABLES = (".csv", ".tsv", ".txt")
_GROUP_COLUMNS = {
    "group": ("group", "groups", "movie", "scene"),
    "stimulus": spike_times.COLUMNS["stimulus"],
}


class LabFiles(Component):
    """Where the recordings are, and how to read them."""

    name = "lab-files"

    neurons: File | None = Field(
        default=None,
        description="A named set, counts (NPY, NPZ, MAT), or spike times (CSV, NWB). Counts are "
        "(neurons, stimuli, repeats), then bins for sound. None gives a simulated population.",
    )
    stimuli: File | None = Field(
        default=None, description="The stimuli of your own neurons: a folder, or an array file."
    )
    variable: Names = Field(
        default=(),
        description="The arrays of --neurons to read, whose neurons are joined; in NWB, the "
        "column that names each trial's stimulus.",
    )
    order: Literal["auto", "name", "number"] = Field(
        default="auto", description="Whether the file 10 comes before 2 (name) or after (number)."
    )
    bin_ms: float | None = Field(
        default=None, ge=0.5, le=60_000, description="Length of a bin of the responses to sound."
    )
    count_ms: tuple[float, float] | None = Field(
        default=None, description="When to start and stop counting the spikes to a still stimulus."
    )
    groups: File | None = Field(
        default=None,
        description="A label for each stimulus; those that share one are held out together. An "
        "array, a label on each line, or CSV with a column called group, movie or scene.",
    )

    def read_neurons(self, source: NeuronSource) -> Neurons:
        """Return the neurons that these settings name, with their stimuli and groups."""
        are_times = Path(self.neurons or "").suffix.lower() in (*_TABLES, ".nwb")
        if self.count_ms and not are_times:
            raise InputError("--count-ms is for spike times, and these are counts. Leave it out.")
        if self.neurons is not None and self.neurons not in source.named:
            found = self._own(source, user_path(self.neurons))
        elif self.stimuli or self.variable:
            raise InputError(
                "--stimuli and --variable are for your own file. Give it as --neurons."
            )
        elif self.neurons:
            found = source.fetch(self.neurons, self.bin_ms)
        else:
            found = source.simulate(self.bin_ms)
        if self.bin_ms and not found.stimuli.rate:
            raise InputError("--bin-ms is for stimuli that run in time. Leave it out.")
        if self.groups is None:
            return found
        labels = read_groups(user_path(self.groups), found.stimuli.names)
        checked = file_corpus(self.groups, [Path(self.groups)]).source
        return replace(found, groups=labels, sources=[*found.sources, checked])

    def _own(self, source: NeuronSource, path: Path) -> Neurons:
        if not path.is_file() or path.suffix.lower() not in (*SUFFIXES, *_TABLES, ".nwb"):
            raise InputError(
                f"--neurons {self.neurons} is no file of counts (NPY, NPZ, MAT) or of spike times "
                f"(CSV, NWB). Give one, or a named set: {', '.join(source.named)}."
            )
        if not self.stimuli:
            raise InputError(f"--neurons {self.neurons} needs its stimuli. Give --stimuli.")
        are_counts, place = path.suffix.lower() in SUFFIXES, user_path(self.stimuli)
        files = source.stimulus_files(place)
        if place.is_dir():  # labs keep their counts beside their stimuli
            others = {user_path(x).resolve() for x in (path, self.groups) if x}
            files = [x for x in files if x.resolve() not in others] or files
        files = self._ordered(files, matters=are_counts)
        stimuli = source.read_stimuli(files)
        if place.is_dir() and len(files) == len(stimuli.names):
            stimuli = replace(stimuli, names=[x.relative_to(place).as_posix() for x in files])
        bin_ms = self.bin_ms
        if are_counts:
            counts, names = self._counts(path, stimuli)
        else:
            bin_ms = (bin_ms or 5.0) if stimuli.rate else None
            counts, names = self._spikes(path, stimuli, bin_ms)
        inputs = file_corpus(str(self.neurons), [path]), file_corpus(self.stimuli, files)
        return Neurons(stimuli, counts, names, [x.source for x in inputs], bin_ms)

    def _ordered(self, files: list[Path], *, matters: bool) -> list[Path]:
        by_number = sorted(
            files,
            key=lambda file: [re.sub(r"\d+", lambda x: x[0].zfill(20), y) for y in file.parts],
        )
        if self.order == "auto" and by_number != files and matters:
            first, second = next(x for x in zip(files, by_number, strict=True) if x[0] != x[1])
            raise InputError(
                f"In {self.stimuli}, {first.name} comes before {second.name} by name, but after "
                "it by number. Say which the counts follow: --order name or --order number."
            )
        return files if self.order == "name" else by_number

    def _spikes(
        self, path: Path, stimuli: Stimuli, bin_ms: float | None
    ) -> tuple[list[np.ndarray], list[str]]:
        if self.count_ms and stimuli.rate:
            raise InputError("--count-ms is for still stimuli. Leave it out.")
        if path.suffix.lower() == ".nwb":
            spikes = spike_times.read_nwb(
                path, stimuli, next(iter(self.variable), None), self.count_ms
            )
        else:
            spikes = spike_times.read_csv(path, stimuli)
        last = np.nanmax(spikes.time_ms, initial=0)
        if bin_ms:
            durations = stimuli.durations_ms()
            spikes = replace(spikes, ends_ms=np.minimum(spikes.ends_ms, durations[spikes.shown]))
            start, width, bins = 0.0, bin_ms, math.ceil(durations.max() / bin_ms - 0.5)
        else:
            start, stop = self.count_ms or (0.0, last + 1)
            if stop <= start:
                raise InputError(f"--count-ms {start:g} {stop:g} must give the start first.")
            width, bins = stop - start, 1
            spikes = replace(spikes, ends_ms=np.full(len(spikes.shown), np.inf))
        if (bin_ms or self.count_ms) and last < width * bins / 100:
            raise InputError(
                f"No spike of {path} comes later than {last:.3g} ms, though they are counted over "
                f"{width * bins:g} ms. Check their unit: seconds belong under the heading time_s."
            )
        counts = spikes.counts(len(stimuli.names), start, width, bins)
        if sum(np.nansum(x) for x in counts) <= 0.05 * np.isfinite(spikes.time_ms).sum():
            raise InputError(
                f"Nearly all spikes of {path} lie outside {start:g} to {start + width * bins:g} "
                "ms. Give their times from the start of each stimulus, and check their unit."
            )
        return counts, list(spikes.names)

    def _counts(self, path: Path, stimuli: Stimuli) -> tuple[list[np.ndarray], list[str]]:
        counts: list[np.ndarray] = []
        names: list[str] = []
        for name in self.variable or [None]:
            found = read_variable(path, name)
            values, where = found.values, f"{found.name} in {path}".removeprefix(" in ")
            if isinstance(values, list):
                part = _from_cells(values, stimuli, where)
            else:
                part = _as_counts(values, stimuli, where)
            prefix = f"{name} " if len(self.variable) > 1 else ""
            names += [f"{prefix}{index}" for index in range(len(part))]
            counts += part
        if stimuli.rate and not self.bin_ms:
            bins = counts[0].shape[-1]
            raise InputError(
                f"{path} does not say how long its bins are. Give --bin-ms: if the {bins} bins "
                f"span the longest sound, that is {stimuli.durations_ms().max() / bins:.3g}."
            )
        return counts, names


def read_groups(path: Path, names: Sequence[str]) -> list[Any]:
    """Return a label for each of the stimuli with these names."""
    if path.suffix.lower() in SUFFIXES:
        labels = np.ravel(read_variable(path).values)
    else:
        text = read_bytes(path, MAX_BYTES).decode("utf-8-sig", errors="replace").replace("\r", "\n")
        labels = np.array([line.strip() for line in text.splitlines() if line.strip()])
        if re.search(
            rf"(?im)(^|[,;\t])\W*({'|'.join(_GROUP_COLUMNS['group'])})\W*([,;\t]|$)", text
        ):
            table = read_columns(path, _GROUP_COLUMNS)
            labels = table.labels("group")
            if (meant := _stimuli_of_rows(table, names)) is not None:
                labels = labels[np.unique(meant, return_index=True)[1]]
        elif len(labels) == 1:
            labels = np.array(re.split(r"[,;\s]+", labels[0]))
        elif re.search(r"[,;\t]", text):
            raise InputError(f"{path} has several columns. Call the one of labels `group`.")
    if len(labels) != len(names):
        raise InputError(
            f"{path} has {len(labels)} labels for {len(names)} stimuli. Give one for each and, "
            "if it has a header, call the column `group`."
        )
    return list(labels)


def _stimuli_of_rows(table: Columns, names: Sequence[str]) -> np.ndarray | None:
    """Return the stimulus that each row means, (rows,), if any column names them."""
    if "stimulus" in table:
        return spike_times.stimulus_indices(table.labels("stimulus"), names, str(table.path))
    for heading in table.others:
        entries = read_columns(table.path, {heading: [heading]}).entries.get(heading, [])
        # Plain numbers under another heading may be anything, such as a contrast.
        if not all(x.isdecimal() for x in entries):
            meant = spike_times.by_name(entries, names)
            if meant.min() >= 0:
                return meant
    return None


def _from_cells(cells: list[np.ndarray], stimuli: Stimuli, where: str) -> list[np.ndarray]:
    """Return the neurons of a cell array, with a cell for each or for each with each stimulus."""
    count, axes = len(stimuli.names), 1 + bool(stimuli.rate)
    if len(cells) % count or any(cell.ndim > axes for cell in cells):
        return [x for cell in cells for x in _as_counts(cell, stimuli, where, cell=True)]
    if all(cell.ndim == axes and len(cell) == count for cell in cells):
        raise InputError(
            f"Each cell of {where} could hold a neuron's {count} stimuli, or as many repeats of "
            "one stimulus. Save one numeric array, with NaN for missing trials."
        )
    trials = [np.atleast_2d(x) if stimuli.rate else x.reshape(-1, 1) for x in cells]
    whole = np.full((len(cells), *np.max([x.shape for x in trials], axis=0)), np.nan, np.float32)
    for place, one in zip(whole, trials, strict=True):
        place[: len(one), : one.shape[1]] = one
    whole = whole.reshape(count, -1, *whole.shape[1:]).swapaxes(0, 1)  # MATLAB goes down columns
    return _as_counts(whole if stimuli.rate else whole[..., 0], stimuli, where)


def _as_counts(
    array: np.ndarray, stimuli: Stimuli, where: str, *, cell: bool = False
) -> list[np.ndarray]:
    """Return an array's neurons, each (stimuli, repeats, bins). A `cell` may hold just one."""
    count, in_time = len(stimuli.names), bool(stimuli.rate)
    if cell and not array.size:
        return [np.full((count, 1, 1), np.nan)]
    if cell and array.shape[0] == count and array.ndim < 3 + in_time:
        array = array[None]
    if array.ndim - in_time not in (2, 3) or array.shape[1] != count or not array.size:
        raise InputError(
            f"{where} has shape {array.shape}, and there are {count} stimuli. Save the counts as "
            f"(neurons, {count}, repeats{', bins' if in_time else ''}), with NaN for missing "
            "trials."
        )
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise InputError(f"{where} holds infinite values. Write NaN for missing trials.")
    below = np.unique(array[array < 0])
    if fills := fill_values(array) or (list(below) if len(below) == 1 else []):
        array = np.where(np.isin(array, fills), np.float32(np.nan), array)
    return list(array.reshape(len(array), count, -1, array.shape[-1] if in_time else 1))
