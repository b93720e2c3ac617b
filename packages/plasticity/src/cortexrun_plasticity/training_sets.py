"""Training sets for rearing: mixtures, and input behind another input's whitening."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from cortexrun import InputError, Samples
from cortexrun.lazy import np, torch
from cortexrun.toolkit import Prepared, TrainingSet, Whitening, WhiteningSettings, mixed


@dataclass(kw_only=True)
class _OfTwo(TrainingSet):
    """A training set made from two others. Its inherited fields only list its corpora."""

    normal: TrainingSet
    altered: TrainingSet

    def key(self) -> list[Any]:
        return [type(self).__name__, self.normal.key(), self.altered.key(), self.share]

    def check_sizes(self, settings: WhiteningSettings) -> None:
        self.normal.check_sizes(settings)

    def forget(self) -> None:
        super().forget()
        self.normal.forget()
        self.altered.forget()


class _Mixture(_OfTwo):
    def samples(self, device: str = "cpu") -> list[Samples]:
        normal, altered = (_pooled(x.samples(device)) for x in (self.normal, self.altered))
        if (normal.values.shape[1:], normal.geometry) != (
            altered.values.shape[1:],
            altered.geometry,
        ):
            raise InputError(
                "--data and --altered-data give samples of different layouts, so they cannot be "
                "mixed. Give them one layout, or use --share 1."
            )
        if (needed := round(self.share * len(normal.values))) > len(altered.values):
            raise InputError(
                f"--share {self.share:g} needs {needed:,} altered samples, and --altered-data has "
                f"{len(altered.values):,}. Lower --share or --samples."
            )
        return [mixed(normal, altered, self.share, self.seed)]


def mixture(normal: TrainingSet, altered: TrainingSet, share: float) -> TrainingSet:
    """Return the normal training set with a share of its samples taken from the altered one."""
    if share == 1:
        return altered
    corpora = [*normal.corpora, *(x for x in altered.corpora if x not in normal.corpora)]
    return _Mixture(
        altered.dataset, corpora, normal.count, normal.seed, None, share,
        normal=normal, altered=altered,
    )  # fmt: skip


def _pooled(parts: list[Samples]) -> Samples:
    warnings = tuple(warning for part in parts for warning in part.warnings)
    return Samples(np.concatenate([x.values for x in parts]), parts[0].geometry, {}, warnings)


class _Unadapted(_OfTwo):
    def samples(self, device: str = "cpu") -> list[Samples]:
        return self.altered.samples(device)

    def prepare(self, settings: WhiteningSettings, device: torch.device) -> Prepared:
        normal, drawn = self.normal.prepare(settings, device), self.samples(device.type)
        require_shape(normal, drawn[0].values.shape[1:])
        parts = [part.values.reshape(len(part.values), -1) for part in drawn]
        data = normal.problem.whitening.apply(parts, device)
        return replace(
            normal,
            problem=replace(normal.problem, data=data),
            counts=normal.counts | {"samples": len(data)},
            warnings=[warning for part in drawn for warning in part.warnings],
            controls={},
        )


def unadapted(normal: TrainingSet, altered: TrainingSet) -> TrainingSet:
    """Return the altered training set, seen through the whitening that the normal one gave."""
    return _Unadapted(
        altered.dataset, altered.corpora, altered.count, altered.seed,
        normal=normal, altered=altered,
    )  # fmt: skip


def require_shape(normal: Prepared, shape: tuple[int, ...]) -> None:
    """Refuse altered samples whose shape is not that of the normal ones."""
    if shape != normal.problem.shape:
        raise unlike_shapes(normal.problem.shape, shape)


def unlike_shapes(normal: tuple[int, ...], altered: tuple[int, ...]) -> InputError:
    """Return the error for normal and altered samples of different shapes."""
    return InputError(
        f"--altered-data gives samples of shape {altered}, and --data of shape {normal}. Record "
        "both in the same way."
    )


def aligned(altered: Prepared, normal: Prepared) -> Prepared:
    """Rotate the altered whitening's components to lie as near the normal one's as they can.

    Two PCAs order their components differently, so weights learned behind one mean nothing behind
    the other. This is the orthogonal Procrustes solution, and leaves white data white.
    """
    own, other = altered.problem.whitening, normal.problem.whitening
    assert own.matrix is not None
    assert own.inverse is not None
    assert other.matrix is not None
    if own.matrix.shape != other.matrix.shape:
        raise InputError(
            f"Normal input varies along {len(other.matrix)} directions and altered input along "
            f"{len(own.matrix)}, so one model cannot learn from both. Set --components."
        )
    axes = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (other.matrix, own.matrix)]
    left, _, right = np.linalg.svd(axes[0] @ axes[1].T)
    rotation = left @ right
    data = altered.problem.data @ torch.from_numpy(rotation.T).to(altered.problem.data)
    whitening = Whitening(own.mean, rotation @ own.matrix, rotation @ own.inverse)
    problem = replace(altered.problem, data=data, whitening=whitening)
    return replace(altered, problem=problem, controls={})
