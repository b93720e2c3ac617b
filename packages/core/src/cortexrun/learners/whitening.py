"""PCA whitening, with an optional noise floor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field

from cortexrun import hardware
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.lazy import np, torch

MAX_SIDE = 16_384
_NO_VARIANCE = 1e-9  # as a share of the largest variance: float32 data holds only rounding there
_MEAN_ERROR = 1e-10  # relative error of a float64 mean over millions of samples
# A float32 covariance errs in proportion to its largest entry. Variances that are a smaller share
# of that entry than this need float64.
_FLOAT32_RESOLVES = 1e-3
_CHUNK = 4096  # samples summed in float32; the chunks' sums are added in float64


class WhiteningSettings(Component):
    """How the samples are whitened."""

    name = "whitening"

    components: int | None = Field(
        default=None, gt=0, le=MAX_SIDE, description="Principal components kept (None: all)."
    )
    noise_floor: int = Field(
        default=0,
        ge=0,
        le=MAX_SIDE,
        description="Add the variance of this component (1 is the largest) to every variance, so "
        "that weak components are amplified less. 0 gives plain whitening.",
    )

    @property
    def depth(self) -> int | None:
        """How many principal components these settings read."""
        return self.components and max(self.components, self.noise_floor)


@dataclass(frozen=True)
class Whitening:
    """`(x - mean) @ matrix.T` whitens, and `z @ inverse` goes back to `x - mean`.

    `mean` is float64 (features,); `matrix` and `inverse` are float32 (components, features), or
    None where the data is taken as it is.
    """

    mean: np.ndarray
    matrix: np.ndarray | None = None
    inverse: np.ndarray | None = None

    def apply(
        self, parts: Sequence[np.ndarray | torch.Tensor], device: torch.device
    ) -> torch.Tensor:
        """Whiten parts, each (samples, features), into one float32 (samples, components)."""
        matrix = None if self.matrix is None else torch.tensor(self.matrix, device=device).T
        width = len(self.mean) if matrix is None else matrix.shape[1]
        whitened = hardware.empty((sum(map(len, parts)), width), torch.float32, device)
        row = 0
        rows = max(2048, hardware.chunk_rows(device, len(self.mean)))
        for chunk in _centred(parts, self.mean, device, torch.float32, rows):
            whitened[row : row + len(chunk)] = (
                chunk if matrix is None else hardware.matmul(chunk, matrix)
            )
            row += len(chunk)
        return whitened


@dataclass(frozen=True)
class Principal:
    """The directions along which the data varies, the largest variance first.

    `mean` is (features,), `axes` (rank, features) and `variances` (rank,), all float64.
    """

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    samples: int
    exact: bool

    def resolves(self, depth: int | None) -> bool:
        """Say whether the first `depth` components (None: all) are accurate."""
        depth, variances = depth or len(self.mean), self.variances
        if self.exact or depth > len(variances):
            return self.exact
        largest_entry = np.einsum("r,rf,rf->f", variances, self.axes, self.axes).max()
        return bool(variances[depth - 1] > _FLOAT32_RESOLVES * largest_entry)

    def whitening(self, settings: WhiteningSettings) -> Whitening:
        """Scale each kept component by 1 / sqrt(variance + floor), to a mean variance of 1."""
        rank, features = self.axes.shape
        if rank == 0:
            raise InputError(
                "The data never varies, so there is nothing to learn. Check the input."
            )
        if settings.components is None and self.samples <= features:
            raise InputError(
                f"{self.samples} samples are too few to whiten {features} features. "
                f"Give more samples, or set --components to at most {rank}."
            )
        kept = settings.components or rank
        for flag, value in (("--components", kept), ("--noise-floor", settings.noise_floor)):
            if value > rank:
                raise InputError(
                    f"{flag} {value}: the {self.samples} samples of {features} features vary along "
                    f"only {rank} directions. The largest value that works is {rank}."
                )
        axes, variances = self.axes[:kept], self.variances[:kept]
        floor = self.variances[settings.noise_floor - 1] if settings.noise_floor else 0.0
        gains = 1 / np.sqrt(variances + floor)
        gains = (gains / np.sqrt(np.mean(variances * gains**2)))[:, None]
        return Whitening(self.mean, *(x.astype(np.float32) for x in (axes * gains, axes / gains)))


def principal_components(
    parts: Sequence[np.ndarray], device: torch.device, exact: bool = False
) -> Principal:
    """Find the principal components of parts, each (samples, features); in float64 if `exact`."""
    samples, features = sum(map(len, parts)), parts[0].shape[1]
    if min(samples, features) > MAX_SIDE:
        raise InputError(f"Samples have {features:,} features; the limit is {MAX_SIDE:,}.")
    mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / samples
    live = _varying(parts)  # constant features would only make the problem larger
    parts = parts if live.all() else [part.compress(live, axis=1) for part in parts]
    if samples < live.sum():
        exact, (variances, found) = True, _from_samples(parts, mean[live], device)
    else:
        dtype = torch.float64 if exact else torch.float32
        variances, found = _from_covariance(parts, mean[live], device, dtype)
    axes = np.zeros((len(found), features))
    axes[:, live] = found
    resolution = max(np.finfo(np.result_type(parts[0].dtype, np.float32)).eps, _MEAN_ERROR)
    varies = variances > max(_NO_VARIANCE * variances[0], resolution**2 * (mean @ mean))
    axes = axes[varies]
    # An axis's sign is open: fix it, so that rescaled data gives the same fields.
    signs = np.sign(axes @ np.random.default_rng(0).standard_normal(features))
    return Principal(mean, axes * signs[:, None], variances[varies], samples, exact)


def resolved(find: Callable[[bool], Principal], settings: WhiteningSettings) -> Principal:
    """Find the components in float32, and again in float64 if those that are read need it.

    `find` is told whether to work in float64.
    """
    rough = find(False)
    return rough if rough.resolves(settings.depth) else find(True)


def _varying(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the features that are not constant, and the first, so that there is always one."""
    live = np.arange(parts[0].shape[1]) == 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            if not live.all():
                live |= (part[start : start + _CHUNK] != parts[0][0]).any(axis=0)
    return live


def _centred(
    parts: Sequence[np.ndarray | torch.Tensor],
    mean: np.ndarray,
    device: torch.device,
    dtype: torch.dtype,
    rows: int,
) -> Iterator[torch.Tensor]:
    """Yield the samples less their mean, `rows` at a time, rounded only after the subtraction."""
    for part in parts:
        for start in range(0, len(part), rows):
            chunk = part[start : start + rows]
            if isinstance(chunk, np.ndarray):
                kind = np.float64 if dtype == torch.float64 else np.float32
                with np.errstate(over="ignore"):
                    centred = np.subtract(chunk, mean, dtype=np.result_type(chunk, kind), order="C")
                    centred = centred.astype(kind, copy=False)
                yield torch.from_numpy(centred).to(device)
            else:
                centre = torch.tensor(mean).to(device, torch.promote_types(chunk.dtype, dtype))
                yield (chunk.to(device) - centre).to(dtype)


def _from_covariance(
    parts: Sequence[np.ndarray], mean: np.ndarray, device: torch.device, dtype: torch.dtype
) -> tuple[np.ndarray, np.ndarray]:
    total = hardware.gram(_centred(parts, mean, device, dtype, _CHUNK), len(mean), device)
    if not total.isfinite().all():
        total.zero_()  # float32 overflowed, and the caller tries float64
    variances, axes = hardware.eigh(total / sum(map(len, parts)))
    return variances.flip(0).cpu().numpy(), axes.T.flip(0).cpu().numpy()


def _from_samples(
    parts: Sequence[np.ndarray], mean: np.ndarray, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Decompose the samples' inner products, which is cheaper when features outnumber them."""
    data = torch.cat(list(_centred(parts, mean, device, torch.float64, _CHUNK)))
    variances, mixtures = hardware.eigh(hardware.gram([data.T], len(data), device) / len(data))
    axes = torch.nn.functional.normalize(mixtures.T.flip(0) @ data, dim=1, eps=1e-300)
    return variances.flip(0).cpu().numpy(), axes.cpu().numpy()
