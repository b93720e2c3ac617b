"""From a model's responses to the rows that a read-out weighs, by one recipe for every model.

Both signs of each unit's response are rectified. In time they are compressed, and averaged over
several stretches of the past. In space their energy is pooled over several grids. The receptors
alone stay linear, so that their weights are a receptive field.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from cortexrun.errors import InputError
from cortexrun.interfaces.neurons import Stimuli
from cortexrun.interfaces.presentation import Receptors
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np, torch
from cortexrun.learners.model import Model
from cortexrun.support.progress import track

POWER = 0.75
LAGS_MS = (0, 10, 20, 40, 100, 250, 1000)
FIELD_LAGS_MS = (0, 5, 10, 15, 20, 25, 30, 40, 50, 65, 80, 100, 125, 160, 200)
GRIDS = (1, 2, 4, 8)
MAX_VALUES = 2**30
MAX_LOOK_AHEAD_MS = 50
_MOST_CHANNELS, _MOST_COLUMNS = 400, 2400  # beyond which principal components stand in for them
_MOST_TO_REDUCE = 16_384
_LEAD_MS = 100  # of silence before each stimulus
_STILLS_AT_ONCE = 32


@dataclass(frozen=True)
class Design:
    """Centred `rows` (rows, columns) of features.

    For the receptors, `fields` turns weights (columns, neurons) into receptive fields, and
    `sheets` (stimuli, values) is all that they pass on of each stimulus.
    """

    rows: np.ndarray
    fields: Callable[[np.ndarray], np.ndarray] | None = None
    sheets: np.ndarray | None = None


@dataclass(frozen=True)
class Timing:
    """The `bins` of each stimulus, `bin_ms` long. A model's frames are `frame_ms` long if known."""

    bin_ms: float
    bins: int
    frame_ms: float | None = None


def in_space(subject: Subject, stimuli: Stimuli) -> dict[str, Design]:
    """Return each layer's design for still stimuli, a row for each."""
    parts: dict[str, list[list[torch.Tensor]]] = {name: [] for name in subject.layers}
    count = len(stimuli.values)
    for start in track(range(0, count, _STILLS_AT_ONCE), "Showing"):
        found = subject.respond(np.stack(stimuli.values[start : start + _STILLS_AT_ONCE]))
        for name, maps in found.items():
            parts[name].append(_pooled(maps))
            _require_room(count * sum(x.shape[1] for x in parts[name][0]), name)
    designs = {}
    for name in subject.layers:
        grids = [_centred(torch.cat(x).numpy()) for x in zip(*parts.pop(name), strict=True)]
        equal = np.hstack([x / (np.linalg.norm(x) or 1) for x in grids])
        designs[name] = Design(reduced(equal, _MOST_COLUMNS)[0])
    return designs


def in_time(
    subject: Subject, stimuli: Stimuli, timing: Timing, level: float | None, ahead_ms: float = 0
) -> dict[str, Design]:
    """Return each layer's design, a row for each bin. No row depends on a later stimulus.

    The model's frames are delayed by `ahead_ms`, or if that is negative brought forward.
    """
    parts: dict[str, list[np.ndarray]] = {name: [] for name in subject.layers}
    for wave, lead_ms, length_ms in _padded(stimuli, timing, max(0, -ahead_ms)):
        for name, found in subject.respond([wave], rate=stimuli.rate, level=level).items():
            frames = found[0].flatten(0, -2)
            signs = torch.cat([frames, -frames]).relu_().pow_(POWER).numpy()
            parts[name].append(_in_bins(signs, timing, lead_ms - ahead_ms, length_ms))
            _require_room(len(stimuli.values) * parts[name][0].size, name)
    designs = {}
    for name in subject.layers:
        binned = np.stack(parts.pop(name))
        channels = reduced(_centred(binned.reshape(-1, binned.shape[2])), _MOST_CHANNELS)[0]
        basis = tents(LAGS_MS, timing.bin_ms)
        designs[name] = Design(_lagged(channels.reshape(*binned.shape[:2], -1), basis))
    return designs


def receptors_in_space(receptors: Receptors, stimuli: Stimuli) -> Design:
    """Return the design of the receptors alone, whose fields are (neurons, rows, columns)."""
    sheets = receptors.sheets(np.stack(stimuli.values), None, None)
    flat = _centred(sheets.reshape(len(sheets), -1), every=True)
    rows, back = reduced(flat, _MOST_COLUMNS)
    return Design(rows, lambda weights: back(weights).T.reshape(-1, *sheets.shape[1:]), flat)


def receptors_in_time(
    receptors: Receptors, stimuli: Stimuli, timing: Timing, level: float | None
) -> Design:
    """Return their design in time. Fields are (neurons, channels, bins), the earliest first."""
    assert timing.frame_ms
    parts = []
    for wave, lead_ms, length_ms in _padded(stimuli, timing):
        sheet = receptors.sheets([wave], stimuli.rate, level)[0]
        frames = math.floor(length_ms / timing.frame_ms + 1e-9)
        parts.append(_in_bins(sheet[:, -frames:], timing, lead_ms, length_ms))
    basis = tents(FIELD_LAGS_MS, timing.bin_ms)

    def fields(weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights.T.reshape(weights.shape[1], -1, len(basis)) @ basis[:, ::-1])

    sheets = np.stack(parts)
    return Design(_lagged(sheets, basis), fields, sheets.reshape(len(sheets), -1))


def look_ahead_ms(subject: Subject, stimuli: Stimuli) -> float:
    """Return how long before a change in the stimulus any layer shows it, or 0 if none does."""
    assert stimuli.rate
    rng, length = np.random.default_rng(0), round(stimuli.rate)
    scale, ahead = max(float(np.std(x)) for x in stimuli.values), 0.0
    wave = scale * rng.standard_normal(length, np.float32)
    before = subject.respond([wave], rate=stimuli.rate)
    # Several moments, so that one of them falls near the end of a frame.
    for moment in (0.7, 0.7031, 0.7067, 0.7113, 0.7171):
        other = np.where(np.arange(length) < moment * length, wave, -2 * wave[::-1])
        for name, after in subject.respond([other], rate=stimuli.rate).items():
            change = (after - before[name]).abs().flatten(0, -2).amax(dim=0)
            if len(change) < 2:
                raise InputError(f"--layer {name} has no axis of time. Choose an earlier layer.")
            for frame in (change > 1e-2 * change.max()).nonzero()[:1]:
                ahead = max(ahead, 1000 * (moment - (int(frame) + 1) / len(change)))
    return ahead if ahead > 1 else 0.0  # the resampler rings for less


def without_future(model: Model) -> tuple[Model, int]:
    """Cut a model off from the newest frames that its filters hardly read, and count them.

    A learner that predicts those frames from the ones before responds without waiting for them.
    """
    reach = np.abs(model.filters).reshape(-1, model.shape[-1]).max(axis=0)
    frames, matrix = int((reach > 0.01 * reach.max())[::-1].argmax()), model.whitening.matrix
    if not frames or matrix is None:
        return model, 0
    past = np.broadcast_to(np.arange(len(reach)) < len(reach) - frames, model.shape).ravel()
    return replace(model, whitening=replace(model.whitening, matrix=matrix * past)), frames


def tents(knots_ms: Sequence[float], bin_ms: float) -> np.ndarray:
    """Return weighted means of the past, (means, lags), which fall linearly from knot to knot."""
    knots = np.unique(np.ceil(np.divide(knots_ms, bin_ms) - 1e-9))
    basis = np.stack([np.interp(np.arange(knots[-1]), knots, x) for x in np.eye(len(knots))[:-1]])
    return np.asarray(basis / basis.sum(axis=1, keepdims=True), np.float32)


def _pooled(maps: torch.Tensor) -> list[torch.Tensor]:
    """Return the root mean square of each sign of each unit over the cells of each grid."""
    maps = maps if maps.ndim == 4 else maps[..., None, None]
    energy = torch.cat([maps, -maps], dim=1).relu_().square_()
    sizes = dict.fromkeys((min(x, maps.shape[2]), min(x, maps.shape[3])) for x in GRIDS)
    return [torch.nn.functional.adaptive_avg_pool2d(energy, x).sqrt_().flatten(1) for x in sizes]


def _padded(
    stimuli: Stimuli, timing: Timing, extra_ms: float = 0
) -> Iterator[tuple[np.ndarray, float, float]]:
    """Yield each stimulus between silences, with the first's length and the whole's in ms."""
    assert stimuli.rate
    step, per_ms = timing.frame_ms or timing.bin_ms, stimuli.rate / 1000
    lead_ms = step * math.ceil(_LEAD_MS / step)
    lead, length = (
        round(lead_ms * per_ms),
        math.ceil((timing.bins * timing.bin_ms + step + extra_ms) * per_ms),
    )
    for wave in track(stimuli.values, "Playing"):
        padded = np.pad(wave[:length], (lead, max(0, length - len(wave))))
        yield padded, lead_ms, len(padded) / per_ms


def _in_bins(frames: np.ndarray, timing: Timing, lead_ms: float, length_ms: float) -> np.ndarray:
    """Turn (channels, frames) into (1 + bins, channels), the first row from before the stimulus.

    A bin holds the mean of the frames that end in it or, if none does, the last before it.
    """
    count = frames.shape[1]
    ends = (timing.frame_ms or length_ms / count) * np.arange(1, count + 1) - lead_ms
    # A network's frames are only nearly as long as they seem.
    slack = 1e-6 if timing.frame_ms else 0.1 * min(timing.bin_ms, length_ms / count)
    edges = timing.bin_ms * np.arange(timing.bins + 1) + slack
    stops = np.searchsorted(ends, edges).clip(1)
    starts = np.minimum(np.r_[count, stops[:-1]], stops - 1)
    if (stops - starts == 1).all():
        return np.ascontiguousarray(frames.T[starts])
    sums = np.pad(frames.T.cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
    return np.asarray((sums[stops] - sums[starts]) / (stops - starts)[:, None], np.float32)


def _lagged(binned: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Filter (stimuli, 1 + bins, channels) by each row of a basis, giving centred rows."""
    stimuli, bins, channels = binned.shape[0], binned.shape[1] - 1, binned.shape[2]
    _require_room(stimuli * bins * channels * len(basis), "of the model")
    rows = np.empty((stimuli, bins, channels, len(basis)), np.float32)
    kernels = torch.from_numpy(basis[:, None, ::-1].copy())
    for one, filtered in zip(binned, rows, strict=True):
        past = np.pad(one.T, ((0, 0), (basis.shape[1], 0)), mode="edge")
        found = torch.nn.functional.conv1d(torch.from_numpy(past)[:, None], kernels)
        filtered[:] = found[..., -bins:].permute(2, 0, 1).numpy()
    return _centred(rows.reshape(stimuli * bins, -1), every=True)


def _centred(rows: np.ndarray, *, every: bool = False) -> np.ndarray:
    """Take away each column's mean. Unless `every` is kept, drop the constant ones."""
    if not every and not (varies := (rows != rows[0]).any(axis=0)).all():
        rows = rows[:, varies] if varies.any() else rows[:, :1]
    rows -= rows.mean(axis=0, dtype=float).astype(np.float32)
    return rows


def reduced(rows: np.ndarray, most: int) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return at most so many principal components, and what maps weights on them back.

    Where there are no more rows than that, a ridge on them gives exactly what it would have given.
    """
    if rows.shape[1] <= min(most, len(rows)):
        return rows, lambda weights: weights
    if min(rows.shape) > _MOST_TO_REDUCE:
        raise InputError(
            f"The model gives {rows.shape[1]:,} features for {len(rows):,} stimuli or bins. At "
            f"most one of the two may pass {_MOST_TO_REDUCE:,}: choose a narrower layer."
        )
    wide = rows.shape[1] > len(rows)
    powers, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows).astype(float))
    kept = max(1, min(most, int((powers > 1e-6 * powers[-1]).sum())))
    axes = vectors[:, -kept:].astype(np.float32)
    if not wide:
        return rows @ axes, lambda weights: axes @ weights
    lengths = np.sqrt(np.maximum(powers[-kept:], 1e-30)).astype(np.float32)
    return axes * lengths, lambda weights: rows.T @ (axes / lengths @ weights)


def _require_room(values: int, layer: str) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"The layer {layer} gives {values:,} values for these stimuli; the limit is "
            f"{MAX_VALUES:,}. Choose a narrower layer, longer bins or fewer stimuli."
        )
