"""Telling a recorded field from its resting level and its noise.

A map is cut into overlapping windows, and each window into waves. Noise, white or smoothed, is
as strong in every window; a receptive field lies in a few windows and a few waves. So the noise of
each wave is read from the quiet windows of all the maps. A field is measurable if one of its waves
stands far above that, and is then rebuilt from the waves that stand above it, each weighted as in
a Wiener filter by the power that the last estimate gave it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

from cortexrun.lazy import np

REASONS = EMPTY, FLAT, NO_SIGNAL = (
    "the map is empty",
    "the map is flat",
    "nothing stands above the noise",
)

_WINDOWS = (8, 16, 32)  # sides in bins; a field is rebuilt mostly from the windows that suit it
_QUIET = 0.3  # the quantile of power at which noise is read
# A wave's power over the noise's: for its field to be measurable, and to enter the first estimate.
_MEASURABLE, _SURE = 26.0, 14.0
# The noise's weight in each Wiener step, before and after it is read again from what the fields
# leave over. A weight above 1 keeps an estimate from growing into the noise around it.
_CAUTIONS = ((2, 2), (2, 2, 2, 1))
_LEAKED = 0.2  # of the noise that lies on a field
_CLEAN_SNR = 200.0  # a field with less noise than this is left as it is
_VALUES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Denoised:
    """`fields` (units, rows, columns) rest at zero, and are all zero for the `absent` units.

    `absent` gives the reason by unit. The others are (units,): the level taken off and the noise's
    standard deviation, both in the maps' own units, and the field's peak magnitude over the latter.
    """

    fields: np.ndarray
    absent: dict[int, str]
    resting_level: np.ndarray
    noise_sd: np.ndarray
    snr: np.ndarray

    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns for units.csv."""
        return {"resting_level": self.resting_level, "noise_sd": self.noise_sd, "snr": self.snr}

    def __str__(self) -> str:
        snr = np.delete(self.snr, list(self.absent))
        sentence = f"{len(snr)} of {len(self.snr)} fields stand above their noise"
        if not len(snr):
            return f"{sentence}."
        typical = f"{np.median(snr):.1f}" if np.median(snr) < _CLEAN_SNR else f"over {_CLEAN_SNR:g}"
        return (
            f"{sentence}, with a median peak of {typical} times its SD. They are measured without "
            "that noise and their resting level."
        )


def denoise(maps: np.ndarray) -> Denoised:
    """Keep what stands above the noise in maps (units, rows, columns), with NaN where unknown.

    Give together the maps that were made in the same way: they share the noise's spectrum, while
    each has its own noise level and resting level. This is for fields estimated from responses,
    never for learned weights.
    """
    parts = np.array_split(maps, min(len(maps), math.ceil(maps.size / _VALUES_AT_ONCE)))
    found = [_denoise(np.array(part, float)) for part in parts]
    fields, level, noise_sd, snr = (np.concatenate(x) for x in zip(*found, strict=True))
    reasons = np.select([np.isnan(level), noise_sd == 0], [EMPTY, FLAT], NO_SIGNAL)
    absent = {int(i): str(reasons[i]) for i in np.flatnonzero(~fields.any(axis=(1, 2)))}
    return Denoised(fields, absent, level, noise_sd, snr)


def filled(maps: np.ndarray) -> np.ndarray:
    """Return maps that rest at zero with their NaN replaced: holes by waves, the rest by zero."""
    from scipy import fft, ndimage

    missing = np.isnan(maps)
    maps = np.where(missing, 0, maps)
    holes = missing & (ndimage.uniform_filter(1.0 - missing, (1, 5, 5)) > 0.5)
    for axis, other in ((1, 2), (2, 1)):  # padding is no hole
        used = ~missing.all(axis=other, keepdims=True)
        seen = used.cumsum(axis=axis)
        holes &= used | ((seen > 0) & (seen < seen.max(axis=axis, keepdims=True)))
    if (holed := holes.any(axis=(1, 2))).any():
        # The strongest waves that fit the known bins say what lies between them.
        some, size = maps[holed], [2 * side for side in maps.shape[1:]]
        for share in np.geomspace(0.5, 0.005, 20):
            waves = fft.rfft2(some, size)
            waves *= np.abs(waves) > share * np.abs(waves).max(axis=(1, 2), keepdims=True)
            smooth = fft.irfft2(waves, size)[:, : maps.shape[1], : maps.shape[2]]
            some = np.where(holes[holed], smooth, some)
        maps[holed] = some
    return maps


def _denoise(maps: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields, their resting levels, the SDs of their noise, and their SNRs."""
    maps[_padding(maps)] = np.nan
    known, level = ~np.isnan(maps), _rim_median(maps)
    maps -= level[:, None, None]
    # A map that was drawn or thresholded lies exactly at its resting level in most bins.
    noisy = np.flatnonzero(2 * (maps == 0).sum(axis=(1, 2)) < known.sum(axis=(1, 2)))
    maps = filled(maps)
    peak = np.abs(maps).max(axis=(1, 2))
    noise_sd = np.where(np.isnan(level), np.nan, 0.0)
    if len(noisy):
        scale, known = peak[noisy, None, None], known[noisy]
        raw = (maps[noisy] / scale).astype(np.float32)
        signal, offset = _separate(raw, known)
        spread = (raw - signal).std(axis=(1, 2), where=known)
        noise_sd[noisy] = spread * peak[noisy]
        changed = spread * _CLEAN_SNR > 1
        maps[noisy[changed]] = (signal * scale * (known | (raw != 0)))[changed]
        level[noisy[changed]] += (offset * scale).ravel()[changed]
    height = np.abs(maps).max(axis=(1, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        return maps, level, noise_sd, np.where(height > 0, height, peak) / noise_sd


def _padding(maps: np.ndarray) -> np.ndarray:
    """Find bins of one value around a rectangle of data, or around the same region in every map."""
    blank = (maps == maps[:, :1, :1]) | (maps == maps[:, -1:, -1:])
    around = blank.all(axis=1, keepdims=True) | blank.all(axis=2, keepdims=True)
    framed = (blank == around).all(axis=(1, 2))
    shared = len(maps) > 2 and (blank == blank[0]).all() and blank[0].sum() > 2
    varied = [len(np.unique(x[~where])) > 12 for x, where in zip(maps, blank, strict=True)]
    return blank & ((framed | shared) & varied)[:, None, None]


def _rim_median(maps: np.ndarray) -> np.ndarray:
    """Return the median (units,) of the first and last known bins of each row and column."""
    known = ~np.isnan(maps)
    rim = np.zeros_like(known)
    for axis in (1, 2):
        count = known.cumsum(axis=axis)
        rim |= known & ((count == 1) | (count == count.max(axis=axis, keepdims=True)))
    return _quantile(np.where(rim, maps, np.nan).reshape(len(maps), -1), 0.5)


def _separate(maps: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signal in maps (units, rows, columns), and the level (units, 1, 1) left over."""
    sides = [[x for x in _WINDOWS if x <= max(size, _WINDOWS[0])] for size in maps.shape[1:]]
    frames = [_Frame(known, pair) for pair in product(*sides)]
    noises = [frame.noise(maps) for frame in frames]
    signal, offset = np.zeros_like(maps), maps.mean(axis=(1, 2), keepdims=True, where=known)
    centred = (maps - offset) * known
    heights = np.array([x.height(centred, noise) for x, noise in zip(frames, noises, strict=True)])
    found = heights.max(axis=0) > _MEASURABLE
    if not found.any():
        return signal, offset
    # Large windows are favoured, since they let in the noise of fewer waves.
    suited = heights * np.array([x.area for x in frames])[:, None] ** 0.6
    weights = (suited / suited.max(axis=0)) ** 4
    weights = (found * weights / weights.sum(axis=0))[..., None, None].astype(np.float32)

    offset *= 0
    for again, cautions in enumerate(_CAUTIONS):
        if again:
            noises = [frame.noise((maps - signal - offset) * known) for frame in frames]
        waves = [frame.waves(maps - offset * known) for frame in frames]
        for caution in (None, *cautions):
            last, signal = signal, np.zeros_like(maps)
            for frame, wave, noise, weight in zip(frames, waves, noises, weights, strict=True):
                power = _power(frame.waves(last) if caution else wave)
                gain = power / (power + caution * noise) if caution else power > _SURE * noise
                signal += weight * frame.maps(wave * gain)
        offset = (maps - signal).mean(axis=(1, 2), keepdims=True, where=known)
    variance = (maps - signal).var(axis=(1, 2), keepdims=True, where=known)
    return _without_leakage(signal, variance + 1e-12), offset


def _without_leakage(signal: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Damp the faint noise that windows leak to far frequencies, by a Wiener filter on whole maps.

    It would otherwise fill the tails of a field's spectrum, which count in decibels.
    """
    from scipy import fft, ndimage

    waves = fft.dctn(signal, axes=(1, 2), norm="ortho")
    energy, power = (ndimage.gaussian_filter(x**2, (0, 1.5, 1.5)) for x in (signal, waves))
    covered = ((energy / (energy + variance / 4)) ** 2).mean(axis=(1, 2), keepdims=True)
    leaked = _LEAKED * variance * covered + 1e-20
    return fft.idctn(waves * power / (power + leaked), axes=(1, 2), norm="ortho")


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Return a quantile over the last axis, leaving out NaN. It is far quicker than numpy's."""
    places = (share * (~np.isnan(values)).sum(axis=-1, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(values), places, axis=-1)[..., 0]


def _power(waves: np.ndarray) -> np.ndarray:
    return waves.real**2 + waves.imag**2


class _Frame:
    """Hann windows that overlap by three quarters, and the waves in each: a tight Gabor frame.

    Waves are (units, windows down, waves down, windows across, waves across). Their frequencies
    lie between those of an FFT, so that none is real, and half of those across suffice.
    """

    def __init__(self, known: np.ndarray, sides: tuple[int, ...]) -> None:
        atoms, energies, edges = [], [], []
        for size, side, count in zip(
            known.shape[1:], sides, (sides[0], sides[1] // 2), strict=True
        ):
            hop, bins = side // 4, np.arange(size)
            centres = hop * np.arange(-(-size // hop) + 1)
            offsets = bins - (centres - centres.mean() + bins.mean())[:, None]
            windows = np.cos(np.pi * offsets / side) ** 2 * (np.abs(offsets) < side / 2)
            windows /= np.sqrt((windows**2).sum(axis=0) * side)
            turns = np.outer(np.arange(count) + 0.5, bins) / side
            atoms.append((windows[:, None] * np.exp(-2j * np.pi * turns)).astype(np.complex64))
            energies.append((windows**2).astype(np.float32))
            edges.append(1 + energies[-1][:, [0, -1]].max(axis=1) / energies[-1].max(axis=1))
        self.area = math.prod(sides)
        self.shape = (*atoms[0].shape[:2], *atoms[1].shape[:2])
        self.down, self.across = (x.reshape(-1, x.shape[2]) for x in atoms)
        # The power that white noise of variance 1, in the known bins, gives each window.
        self.cover = (energies[0] @ known @ energies[1].T)[:, :, None, :, None]
        self.edge_gain = np.outer(*edges).astype(np.float32)[:, None, :, None]

    def waves(self, maps: np.ndarray) -> np.ndarray:
        return (self.down @ (maps @ self.across.T)).reshape(-1, *self.shape)

    def maps(self, waves: np.ndarray) -> np.ndarray:
        flat = waves.reshape(-1, len(self.down), len(self.across))
        return 2 * (self.down.conj().T @ flat @ self.across.conj()).real

    def noise(self, maps: np.ndarray) -> np.ndarray:
        """Return the noise's power in each wave, from the quiet windows of all the maps."""
        least = 0.5 * self.cover.max(axis=(1, 3), keepdims=True)
        power = _power(self.waves(maps)) / np.where(self.cover > least, self.cover, np.nan) + 1e-14

        def levels(relative: np.ndarray) -> np.ndarray:
            return _quantile(relative.reshape(len(maps), -1), _QUIET).reshape(-1, 1, 1, 1, 1)

        relative = (power / levels(power)).transpose(2, 4, 0, 1, 3)
        # Noise does not tell a wave from its mirror image.
        both = np.stack([relative, relative[::-1]], axis=2).reshape(*relative.shape[:2], -1)
        spectrum = _quantile(both, _QUIET)[:, None, :]
        level = levels(power / spectrum) / -math.log(1 - _QUIET)
        # No wave is taken to be quieter than it would be in white noise of the same strength.
        return level * np.maximum(self.cover, least) * np.maximum(spectrum, spectrum.mean())

    def height(self, maps: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the power (units,) of each map's strongest wave, over that of the noise.

        Smooth noise is allowed for twice. It can be doubled at an edge, where it has half the bins
        to average; and it has few independent bins, so that its level is less sure.
        """
        colour = noise.max(axis=(2, 4), keepdims=True) / noise.min(axis=(2, 4), keepdims=True)
        at_most = noise * (1 + (self.edge_gain - 1) * (1 - 1 / colour) ** 2) * colour**0.2
        return (_power(self.waves(maps)) / at_most).max(axis=(1, 2, 3, 4))
