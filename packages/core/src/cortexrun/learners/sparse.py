"""Products with codes in which few units are active."""

from __future__ import annotations

from cortexrun.hardware import matmul
from cortexrun.lazy import np, torch

_DENSEST = 0.25  # share of active units, past which a dense product is quicker


class SparseCodes:
    """Codes (models, samples, units), most of them zero, to multiply other matrices by.

    A CPU adds up only the rows that active units pick. A GPU, whose graphs need fixed shapes, and
    low precision, which is fast as it is, take the dense product.
    """

    def __init__(self, codes: torch.Tensor, dtype: torch.dtype) -> None:
        self._entries: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._codes, self._dtype = codes, dtype
        if codes.is_cpu and len(codes) == 1 and dtype == torch.float32:
            values = codes.numpy().ravel()
            active = np.flatnonzero(values.astype(bool, copy=False))
            if len(active) < _DENSEST * len(values):
                samples = active // codes.shape[2]
                self._entries = samples, active - samples * codes.shape[2], values[active]
        if self._entries is None:
            self._codes = codes.to(dtype)

    def times(self, by_unit: torch.Tensor) -> torch.Tensor:
        """Return `codes @ by_unit`, (models, samples, n), for a matrix (models, units, n)."""
        if self._entries is None:
            return matmul(self._codes, by_unit.to(self._dtype))
        samples, units, values = self._entries
        return _weighted_sums(by_unit, units, values, samples, self._codes.shape[1])

    def transposed_times(self, by_sample: torch.Tensor) -> torch.Tensor:
        """Return `codes.mT @ by_sample`, (models, units, n), for a matrix (models, samples, n)."""
        if self._entries is None:
            return matmul(self._codes.mT, by_sample.to(self._dtype))
        order = self._entries[1].astype(np.int16).argsort(kind="stable")  # a radix sort
        samples, units, values = (x[order] for x in self._entries)
        return _weighted_sums(by_sample, samples, values, units, self._codes.shape[2])


def _weighted_sums(
    table: torch.Tensor, rows: np.ndarray, values: np.ndarray, targets: np.ndarray, count: int
) -> torch.Tensor:
    """Return `count` sums (1, count, n), adding each `value * table[row]` to its sorted target."""
    return torch.nn.functional.embedding_bag(
        torch.from_numpy(rows),
        table[0].contiguous(),
        torch.from_numpy(targets.searchsorted(np.arange(count))),
        mode="sum",
        per_sample_weights=torch.from_numpy(values.astype(np.float32, copy=False)),
    )[None]
