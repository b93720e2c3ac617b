"""What every model is asked to predict: the mean responses, and how they are held out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cortexrun.errors import InputError
from cortexrun.findings import Table
from cortexrun.interfaces.neurons import Neurons
from cortexrun.interfaces.presentation import Receptors
from cortexrun.lazy import np, pd
from cortexrun.prediction import features
from cortexrun.prediction.features import Design, Timing
from cortexrun.prediction.folds import Folds, alike, split
from cortexrun.prediction.scores import Responses, summarise

MAX_STIMULI = 16_384
_COMPARED_VALUES = 4096  # of each stimulus, in looking for copies
_USUAL_SPAN = 0.8, 1.5  # of the bins, against the longest stimulus


@dataclass(frozen=True)
class Task:
    """The `responses` in the rows that are `used`, (stimuli x bins,), and their `folds`.

    `groups` labels the stimuli. `receptors` is the design of the receptors alone.
    """

    neurons: Neurons
    timing: Timing | None
    used: np.ndarray
    responses: Responses
    groups: np.ndarray
    folds: Folds
    receptors: Design
    warnings: tuple[str, ...]

    @property
    def scored(self) -> np.ndarray:
        """Which of the used rows are held out and scored."""
        return np.isin(self.folds.of_row, self.folds.scored)

    def used_rows(self, design: Design) -> np.ndarray:
        """Return the rows of a design that have responses."""
        return design.rows if self.used.all() else design.rows[self.used]

    def held_out(self) -> tuple[Responses, np.ndarray]:
        """Return the responses that are scored, and the group of each of their rows."""
        responses = self.responses.of(self.scored)
        return responses, pd.factorize(self.groups)[0][responses.stimulus]

    def as_counts(self, scored: np.ndarray) -> np.ndarray:
        """Lay scored rows out as (neurons, stimuli), with bins in time, and NaN elsewhere."""
        full = np.full((scored.shape[1], len(self.used)), np.nan, np.float32)
        full[:, np.flatnonzero(self.used)[self.scored]] = scored.T
        return full.reshape(len(full), len(self.groups), -1) if self.timing else full

    def table(self) -> Table:
        """Return a row for each stimulus, in the order in which they were read."""
        fold = pd.Series(self.folds.of_row).groupby(self.responses.stimulus).first()
        rows = pd.DataFrame({"name": self.neurons.stimuli.names, "group": self.groups.astype(str)})
        rows = rows.assign(
            fold=fold.astype("Int64"), scored=lambda x: x.fold.isin(self.folds.scored)
        )
        return Table(rows.rename_axis("stimulus").reset_index())

    def contents(self) -> str:
        """Say what was read, so that swapped axes or shifted numbers show."""
        counts, names = self.neurons.counts, self.neurons.stimuli.names
        _, repeats, bins = np.max([x.shape for x in counts], axis=0)
        words = f"Read {len(counts)} neurons, {len(names)} stimuli and up to {repeats} repeats"
        words += f", in {bins} bins of {self.neurons.bin_ms:g} ms." if self.timing else "."
        shown = np.any([np.isfinite(x).any(axis=(1, 2)) for x in counts], axis=0)
        if len(unshown := np.flatnonzero(~shown)):
            words += f" {len(unshown)} of the stimuli have no trial, such as {names[unshown[0]]}."
        return words

    def account(self) -> str:
        """Say how the stimuli were held out."""
        shown = np.unique(self.responses.stimulus)
        if len(self.folds.scored) == 1:
            held = len(np.unique(self.held_out()[0].stimulus))
            return f"The read-out was fitted to {len(shown) - held} stimuli, and scored on {held}."
        return (
            f"{len(shown)} stimuli in {len(set(self.groups[shown]))} groups were dealt into "
            f"{len(self.folds.scored)} folds, and each fold was predicted from the others."
        )


def set_task(
    neurons: Neurons,
    receptors: Receptors,
    level: float | None,
    smooth_ms: float,
    onset_ms: float,
    test: Sequence[int],
    skip: Sequence[int],
) -> Task:
    """Average the repeats, leave out onsets and the stimuli to `skip`, and deal out the folds."""
    stimuli, count = neurons.stimuli, len(neurons.stimuli.names)
    _check(neurons, smooth_ms + onset_ms, test, skip)
    responses = summarise(_unpadded(neurons), smooth_ms / (neurons.bin_ms or 1))
    used = np.isfinite(responses.mean).any(axis=1) & ~np.isin(responses.stimulus, skip)
    if neurons.bin_ms:
        timing = Timing(neurons.bin_ms, len(used) // count, receptors.frame_ms)
        used &= np.tile(timing.bin_ms * np.arange(timing.bins) >= onset_ms, count)
        design = features.receptors_in_time(receptors, stimuli, timing, level)
    else:
        timing, design = None, features.receptors_in_space(receptors, stimuli)
    responses = responses.of(used)
    if absent := sorted({*test} - {*responses.stimulus.tolist()}):
        raise InputError(f"--test {absent[0]} is skipped, or has no responses. Hold out another.")
    if neurons.groups is None:
        assert design.sheets is not None
        groups = alike(design.sheets[:, :: max(1, design.sheets.shape[1] // _COMPARED_VALUES) | 1])
    else:
        groups = np.asarray(neurons.groups)
    folds = split(groups, test, responses.stimulus)
    warnings = tuple(_warnings(neurons, groups, timing))
    task = Task(neurons, timing, used, responses, groups, folds, design, warnings)
    if not (pd.DataFrame(task.held_out()[0].mean).std() > 0).any():
        raise InputError("No neuron's response varies over the held-out stimuli. Check --neurons.")
    return task


def _check(neurons: Neurons, times_ms: float, test: Sequence[int], skip: Sequence[int]) -> None:
    count = len(neurons.stimuli.names)
    if count > MAX_STIMULI:
        raise InputError(f"There are {count:,} stimuli; the limit is {MAX_STIMULI:,}. Give fewer.")
    for flag, chosen in (("--test", test), ("--skip", skip)):
        if max(chosen, default=0) >= count:
            raise InputError(f"{flag} {max(chosen)}: the stimuli count from 0 to {count - 1}.")
    if times_ms and not neurons.bin_ms:
        raise InputError("--smooth-ms and --onset-ms are for stimuli in time. Leave them out.")


def _unpadded(neurons: Neurons) -> Sequence[np.ndarray]:
    """Return the counts with NaN after a shorter stimulus's end, if only zeros follow there."""
    if not neurons.bin_ms:
        return neurons.counts
    spiking = np.zeros((len(neurons.counts[0]), max(x.shape[2] for x in neurons.counts)), bool)
    for one in neurons.counts:
        spiking[:, : one.shape[2]] |= (np.abs(one) > 0).any(axis=1)
    over = ~np.logical_or.accumulate(spiking[:, ::-1], axis=1)[:, ::-1]
    over &= neurons.bin_ms * np.arange(over.shape[1]) >= neurons.stimuli.durations_ms()[:, None]
    if not over.any():
        return neurons.counts
    return [np.where(over[:, None, : x.shape[2]], np.float32(np.nan), x) for x in neurons.counts]


def _warnings(neurons: Neurons, groups: np.ndarray, timing: Timing | None) -> Iterator[str]:
    if neurons.groups is None and (distinct := len(set(groups))) < len(groups):
        yield (
            f"The {len(groups)} stimuli are copies or near copies of {distinct}, and were held out "
            "in those groups. If others share a scene or a source, give --groups: a read-out "
            "scores too well on stimuli like those that it was fitted to."
        )
    if timing:
        span, longest = timing.bins * timing.bin_ms, neurons.stimuli.durations_ms().max()
        if not _USUAL_SPAN[0] <= span / longest <= _USUAL_SPAN[1]:
            yield (
                f"The {timing.bins} bins span {span:g} ms from each stimulus's start, and the "
                f"longest stimulus lasts {longest:.0f} ms. Check --bin-ms, and that bins come last."
            )
