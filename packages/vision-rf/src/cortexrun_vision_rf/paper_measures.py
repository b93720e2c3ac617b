"""The five measures by the conventions of Saxe et al.'s own code (asaxe/genrf, 2013).

Every curve is read at the nearest sample, and a width runs from the first sample above half height
to the first at or below it beyond the peak. So a side lobe before the peak widens it.
"""

import numpy as np

_PADDING = 3
_STEP = 0.1  # of a bin or a pixel
_TURN = 0.01  # radians


def five_measures(fields: np.ndarray) -> dict[str, np.ndarray]:
    """Measure square fields (units, side, side). Each result is (units,), NaN if there is none."""
    rows = [_measures(field) for field in fields.astype(float)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _measures(field: np.ndarray) -> dict[str, float]:
    side = _PADDING * len(field)
    amplitude = np.abs(np.fft.fftshift(np.fft.fft2(field, (side, side))))
    origin = np.full(2, side // 2)
    wave = _peak(amplitude[: side // 2 + 1]) - origin
    radius, angle = float(np.hypot(*wave)), float(np.arctan2(wave[1], wave[0]))
    across, along = _direction(angle), _direction(angle + np.pi / 2)

    ray = _STEP * np.arange(side / _STEP)
    lower, upper = _half_height(_nearest(amplitude, origin + ray[:, None] * across))
    arc = angle + np.pi / 2 - np.arange(0, np.pi, _TURN)
    first, last = _half_height(_nearest(amplitude, origin + radius * _direction(arc)))
    degrees = np.degrees(_TURN * (last - first))

    envelope = _envelope_down_columns(field)
    length, width = (_width_px(envelope, direction) for direction in (along, across))
    oriented = {
        "sf_bandwidth_octaves": np.log2(upper / lower),
        "orientation_bandwidth_deg": degrees / 2 if degrees > 90 else degrees,
        "aspect_ratio": length / width,
        "length_px": length,
        "width_px": width,
        "peak_orientation_deg": np.degrees(angle) % 180,
    }
    frequency = radius / side if np.ptp(field) else np.nan
    known = {name: x if frequency > 0 else np.nan for name, x in oriented.items()}
    return {"peak_sf_cycles_per_px": frequency, **known}


def _envelope_down_columns(field: np.ndarray) -> np.ndarray:
    """Return the magnitude of each column's analytic signal, whichever way the stripes run."""
    frequencies = np.fft.fftfreq(len(field))
    gain = np.where(frequencies == -0.5, 1, 1 + np.sign(frequencies))
    return np.abs(np.fft.ifft(np.fft.fft(field, axis=0) * gain[:, None], axis=0))


def _width_px(envelope: np.ndarray, direction: np.ndarray) -> float:
    """Return the width on a line through the peak, which is walked from the top downward."""
    reach = np.ceil(np.hypot(*envelope.shape)) + 1
    steps = np.arange(-reach, reach, _STEP) + _STEP / 2  # so that none falls between two pixels
    downward = direction if direction[0] >= 0 else -direction
    first, last = _half_height(_nearest(envelope, _peak(envelope) + steps[:, None] * downward))
    return _STEP * (last - first)


def _half_height(curve: np.ndarray) -> tuple[float, float]:
    """Return the two ends of a curve's width, in samples. Sample 0 is passed over."""
    above, peak = curve > curve.max() / 2, max(int(curve.argmax()), 1)
    if not above[1:].any() or above[peak:].all():
        return np.nan, np.nan
    return 1 + float(above[1:].argmax()), peak + float(above[peak:].argmin())


def _nearest(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return an image's values at points (n, 2), and zero outside it."""
    rows, columns = np.floor(points + 0.5).astype(int).clip(-1, len(image)).T + 1
    return np.asarray(np.pad(image, 1)[rows, columns])


def _peak(image: np.ndarray) -> np.ndarray:
    return np.array(np.unravel_index(image.argmax(), image.shape))


def _direction(angle: float | np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)
