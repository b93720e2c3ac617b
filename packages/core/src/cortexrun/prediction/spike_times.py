"""Counting spikes from their times, as a CSV table or an NWB file gives them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from cortexrun.errors import InputError
from cortexrun.interfaces.neurons import Stimuli
from cortexrun.lazy import np, pd
from cortexrun.tables import read_columns

MAX_COUNTS = 2**30
MAX_SPIKES = 5_000_000
COLUMNS = {
    "neuron": ("neuron", "unit", "cell", "cluster", "neuron_id", "unit_id", "cluster_id"),
    "stimulus": ("stimulus", "sound", "image", "stim", "stimulus_id", "stimulus_name"),
    "repeat": ("repeat", "repetition", "rep", "presentation"),
    "trial": ("trial", "trial_id"),
    "session": ("session", "recording", "session_id"),
    "time_s": ("time_s", "spike_time_s"),
    "time_ms": ("time_ms", "spike_time_ms"),
}
_SURE_SPIKES = 20  # expected in a stretch of trials, beyond which silence means "not recorded"


@dataclass(frozen=True)
class SpikeTimes:
    """Spikes, each with its `neuron`, its `trial` and its `time_ms` from that trial's start.

    `shown` (trials,) gives each trial's stimulus, `ends_ms` (trials,) how long it was recorded,
    and `recorded` (neurons, trials) whether each neuron was.
    """

    names: Sequence[str]
    neuron: np.ndarray
    trial: np.ndarray
    time_ms: np.ndarray
    shown: np.ndarray
    ends_ms: np.ndarray
    recorded: np.ndarray

    @classmethod
    def of_one(cls, times_ms: Sequence[np.ndarray], shown: Any) -> SpikeTimes:
        """Return one neuron's spikes, from their times in each trial and its stimulus."""
        trials = len(times_ms)
        trial = np.repeat(np.arange(trials), [len(x) for x in times_ms])
        whole = np.full(trials, np.inf), np.ones((1, trials), bool)
        return cls(["0"], 0 * trial, trial, np.concatenate(times_ms), np.asarray(shown), *whole)

    def counts(self, stimuli: int, start_ms: float, bin_ms: float, bins: int) -> list[np.ndarray]:
        """Return each neuron's counts (stimuli, repeats, bins), NaN where it was not recorded."""
        by_neuron = [self.shown[trials] for trials in self.recorded]
        repeats = [int(np.bincount(shown, minlength=1).max()) for shown in by_neuron]
        if stimuli * sum(repeats) * bins > MAX_COUNTS:
            raise InputError(
                f"These spikes fill {stimuli * sum(repeats) * bins:,} bins; the limit is "
                f"{MAX_COUNTS:,}. Raise --bin-ms, or give fewer neurons at a time."
            )
        # Rounding keeps a time on a bin's edge there, whether it came in seconds or not.
        place = np.floor(np.round((self.time_ms - start_ms) / bin_ms, 6))
        inside = np.flatnonzero((place >= 0) & (place < bins))
        members = pd.Series(inside).groupby(self.neuron[inside]).indices
        late = start_ms + (np.arange(bins) + 0.5) * bin_ms > self.ends_ms[:, None]
        found = []
        for index, (trials, shown) in enumerate(zip(self.recorded, by_neuron, strict=True)):
            own = inside[members.get(index, [])]
            flat = self.trial[own] * bins + place[own].astype(int)
            by_trial = np.bincount(flat, minlength=late.size).reshape(late.shape)
            counts = np.full((stimuli, max(repeats[index], 1), bins), np.nan, np.float32)
            repeat = pd.Series(shown).groupby(shown).cumcount().to_numpy()
            counts[shown, repeat] = np.where(late, np.nan, by_trial)[trials]
            found.append(counts)
        return found


def read_csv(path: Path, stimuli: Stimuli) -> SpikeTimes:
    """Read a row for each spike. A row with no time stands for a trial with no spike.

    The neurons of one session share its trials, and a trial that no row names is missing.
    """
    table = read_columns(path, COLUMNS, MAX_SPIKES)
    units = [name for name in ("time_s", "time_ms") if name in table]
    if len(units) != 1 or "neuron" not in table or "stimulus" not in table:
        raise InputError(
            f"{path} needs the columns neuron, stimulus, repeat, and one of time_s and time_ms, "
            f"from the start of the stimulus. It has {', '.join(table.entries)}."
        )
    if table.others and "repeat" not in table and "trial" not in table:
        raise InputError(
            f"{path} has no column called repeat, but has {', '.join(table.others)}. Rename the "
            "one that counts the repeats or, if there were none, add a column repeat of ones."
        )
    time_ms = table.numbers(units[0]) * (1000 if units[0] == "time_s" else 1)
    shown = stimulus_indices(table.labels("stimulus"), stimuli.names, str(path))
    session, repeat, own_trial = (
        table.labels(name) if name in table else np.full(len(shown), "")
        for name in ("session", "repeat", "trial")
    )
    neurons = pd.DataFrame({"session": session, "name": table.labels("neuron")})
    trials = pd.DataFrame({"session": session, "repeat": repeat, "own": own_trial, "shown": shown})
    (neuron, neurons), (trial, trials) = _numbered(neurons), _numbered(trials)
    recorded = neurons["session"].to_numpy()[:, None] == trials["session"].to_numpy()
    shown_in = trials["shown"].to_numpy()
    for index, rows in pd.Series(trial).groupby(neuron).indices.items():
        recorded[index] &= _while_held(trial[rows], recorded[index], shown_in)
    names = [" ".join(filter(None, row)) for row in neurons.itertuples(index=False)]
    ends_ms = np.full(len(trials), np.inf)
    return SpikeTimes(names, neuron, trial, time_ms, shown_in, ends_ms, recorded)


def read_nwb(
    path: Path, stimuli: Stimuli, column: str | None, window_ms: tuple[float, float] | None
) -> SpikeTimes:
    """Read the units' spike times, and the one table of intervals that names the stimuli.

    A trial's spikes are those in `window_ms` from its start, or else those until it stops.
    """
    try:
        import pynwb
    except ImportError as error:
        raise InputError(f"Reading {path} needs pynwb. Run `pip install pynwb`.") from error
    try:
        with pynwb.NWBHDF5IO(path, "r") as opened:
            file = opened.read()
            tables = {**file.intervals, **({"trials": file.trials} if file.trials else {})}
            columns = {f"{k}.{name}": (x, name) for k, x in tables.items() for name in x.colnames}
            wanted = [column] if column else COLUMNS["stimulus"]
            fitting = [x for full, x in columns.items() if full in wanted or x[1] in wanted]
            if file.units is None or "spike_times" not in file.units.colnames:
                raise InputError(f"{path} has no units with spike times. Add them to it.")
            if len(fitting) != 1:
                raise InputError(
                    f"{path} has the columns {', '.join(columns) or 'of no trials'}. Name the "
                    "one that gives each trial's stimulus with --variable."
                )
            table, name = fitting[0]
            starts, stops = (np.asarray(table[x][:], float) for x in ("start_time", "stop_time"))
            opens, closes = (
                starts + np.divide(window_ms, 1000)[:, None] if window_ms else (starts, stops)
            )
            labels = [x.decode() if isinstance(x, bytes) else str(x) for x in table[name][:]]
            names = [str(x) for x in file.units.id[:]]
            trains = [np.sort(file.units["spike_times"][i]) for i in range(len(names))]
            recorded = np.ones((len(names), len(starts)), bool)
            for index in range(len(names) if "obs_intervals" in file.units.colnames else 0):
                spans = np.reshape(file.units["obs_intervals"][index], (-1, 2, 1))
                recorded[index] = ((spans[:, 0] <= opens) & (spans[:, 1] >= closes)).any(axis=0)
    except InputError:
        raise
    except Exception as error:  # a damaged file raises nearly anything in these libraries
        raise InputError(f"Cannot read {path}: {error}. Check that it is whole NWB.") from error
    spikes = [
        (index, trial, 1000 * (train[first:last] - starts[trial]))
        for index, train in enumerate(trains)
        for trial, (first, last) in enumerate(
            zip(train.searchsorted(opens), train.searchsorted(closes), strict=True)
        )
    ]
    sizes = [len(times) for *_, times in spikes]
    neuron, trial = (np.repeat([spike[i] for spike in spikes], sizes) for i in (0, 1))
    time_ms = np.concatenate([times for *_, times in spikes])
    shown = stimulus_indices(np.array(labels), stimuli.names, str(path))
    return SpikeTimes(names, neuron, trial, time_ms, shown, 1000 * (stops - starts), recorded)


def stimulus_indices(labels: np.ndarray, names: Sequence[str], where: str) -> np.ndarray:
    """Return the stimulus that each label means: by its file's name, or else by its number."""
    places, given = pd.factorize(labels)
    found = by_name(given, names)
    if found.min() >= 0:
        return np.asarray(found[places])
    numbers = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float)
    firsts = [x for x in (0, 1) if np.isin(numbers, np.arange(len(names)) + x).all()]
    are_files = not names[0].startswith("#")
    if len(firsts) == 1 and are_files and np.ptp(numbers) + 1 < len(names):
        raise InputError(
            f"{where} numbers its stimuli from {numbers.min():g} to {numbers.max():g}, but there "
            f"are {len(names)} files, from {names[0]} to {names[-1]}. Name the stimuli by their "
            "files, or move out those that were not shown."
        )
    if len(firsts) == 1:
        return np.asarray(numbers.astype(int) - firsts[0])[places]
    if firsts:
        raise InputError(
            f"{where} numbers its stimuli from {numbers.min():g} to {numbers.max():g}, so the "
            f"{len(names)} stimuli could count from 0 or from 1. Name them by their files, or "
            "give only the stimuli that were shown."
        )
    raise InputError(
        f"{where} names the stimulus {str(given[found.argmin()])!r}, which is none of the "
        f"{len(names)} in --stimuli. Use the files' names, such as {names[0]!r}, or their numbers."
    )


def by_name(labels: Iterable[str], names: Sequence[str]) -> np.ndarray:
    """Return the stimulus whose file each label names, or -1."""
    known: dict[str, int] = {}
    for index, name in enumerate(names):
        for spelling in _spellings(name):
            known[spelling] = -1 if spelling in known else index  # a shared name means neither
    return np.array(
        [next((known[x] for x in _spellings(y) if known.get(x, -1) >= 0), -1) for y in labels]
    )


def _spellings(name: str) -> list[str]:
    """Return the ways to write a file's name, the fullest first."""
    path = PurePosixPath(name.replace("\\", "/").lower())
    tails = [PurePosixPath(*path.parts[start:]) for start in range(len(path.parts))]
    found = [str(x) for tail in tails for x in (tail, tail.parent / tail.stem)]
    return list(dict.fromkeys([*found, *(str(int(x)) for x in found if x.isdecimal())]))


def _numbered(rows: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the number of each row among the distinct rows, and those, with 2 before 10."""

    def key(column: pd.Series) -> pd.Series:
        return column.astype(str).str.replace(r"\d+", lambda x: x[0].zfill(20), regex=True)

    distinct = rows.drop_duplicates().sort_values(list(rows.columns), key=key, ignore_index=True)
    return pd.MultiIndex.from_frame(distinct).get_indexer(pd.MultiIndex.from_frame(rows)), distinct


def _while_held(spiking: np.ndarray, session: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Mark the trials (trials,) in which a neuron was held, from the trial of each of its spikes.

    It was not during a long silence before its first spike or after its last, if the stimuli
    `shown` then (trials,) drove it at other times.
    """
    order = np.arange(len(session))
    before, after = session & (order < spiking.min()), session & (order > spiking.max())
    held = session & ~before & ~after
    spikes, repeats = (
        np.bincount(x, minlength=shown.max() + 1) for x in (shown[spiking], shown[held])
    )
    expected = (spikes / repeats.clip(1))[shown]
    for silent in (before, after):
        if expected[silent].sum() < _SURE_SPIKES or silent.sum() < 0.1 * session.sum():
            held |= silent
    return np.asarray(held)
