"""Experiences that core has no need of: mixtures, and input behind another input's whitening."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cortexrun import Corpus, InputError, Samples
from cortexrun.lazy import np, torch
from cortexrun.toolkit import Experience, Prepared, Whitening, WhiteningSettings, mixed


@dataclass(kw_only=True)
class _Mixture(Experience):
    """Its inherited fields only name it, in the cache and in the list of a run's data."""

    normal: Experience
    altered: Experience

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

    def _key(self, corpora: Sequence[Corpus], *more: Any) -> list[Any]:
        """The same corpora make another mixture if they are dealt to the two sides otherwise."""
        sides = [side._key(side.corpora) for side in (self.normal, self.altered)]
        return super()._key(corpora, sides, *more)


def mixture(normal: Experience, altered: Experience, share: float) -> Experience:
    """Return the normal experience with a share of its samples taken from the altered one."""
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


@dataclass(kw_only=True)
class _Unadapted(Experience):
    normal: Experience
    altered: Experience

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
        )


def unadapted(normal: Experience, altered: Experience) -> Experience:
    """Return the altered experience, seen through the whitening that the normal one gave."""
    return _Unadapted(
        altered.dataset, altered.corpora, altered.count, altered.seed,
        normal=normal, altered=altered,
    )  # fmt: skip


def require_shape(normal: Prepared, shape: tuple[int, ...]) -> None:
    """Refuse altered samples whose shape is not that of the normal ones."""
    if shape != normal.problem.shape:
        raise InputError(
            f"--altered-data gives samples of shape {shape}, and --data of shape "
            f"{normal.problem.shape}. Record both in the same way."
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
    return replace(altered, problem=replace(altered.problem, data=data, whitening=whitening))
