"""The Python calls: `run`, `fit` and `sweep`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun import hardware
from cortexrun.arrays import as_samples
from cortexrun.commands.sweep import SweepOptions
from cortexrun.errors import InputError
from cortexrun.files import user_path
from cortexrun.interfaces.experiment import Device, Seed, build
from cortexrun.lazy import np
from cortexrun.learners.adapters import as_learner, find_learner
from cortexrun.learners.base import Learner, Problem
from cortexrun.learners.model import Model, fit_model
from cortexrun.learners.whitening import (
    Whitening,
    WhiteningSettings,
    principal_components,
    resolved,
)
from cortexrun.results import Result
from cortexrun.sweeps.plan import Plan


def run(
    experiment: str, *, out: str | Path | None = None, overwrite: bool = False, **settings: Any
) -> Result:
    """Run an experiment, with its flags as keywords. It is saved only if `out` names a folder.

    `run(**result.settings)` runs a result again.
    """
    return build(experiment, settings).perform(out, overwrite=overwrite)


def sweep(
    plan: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Run or resume a sweep, from its file or a mapping of the same form, in the folder `out`."""
    folder = user_path(out)
    return SweepOptions.build(options).run_plan(Plan.read(plan), folder, overwrite=overwrite)


class _Fit(WhiteningSettings):
    name = "fit"

    whiten: bool = Field(default=True)
    seed: Seed = 0
    device: Device = "auto"


@hardware.full_precision()
def fit(algo: Any, samples: Any, **settings: Any) -> Model:
    """Fit a learner to samples (samples, features), numpy or torch, which are left unchanged.

    `algo` is a name as for `--algo`, a Learner or a scikit-learn estimator. The settings are the
    learner's, and `whiten`, `components`, `noise_floor`, `seed` and `device`. ICA and PCA are
    defined on white data, so they whiten whatever `whiten` says.
    """
    options = _Fit.build({k: settings.pop(k) for k in _Fit.model_fields if k in settings})
    if isinstance(algo, Learner):
        algo, settings = type(algo), algo.model_dump(exclude_unset=True) | settings
    if isinstance(algo, str):
        kind = find_learner(algo)
    else:
        # A subclass is not recorded under its parent's name.
        kind = as_learner(
            algo, getattr(algo, "__dict__", {}).get("name") or getattr(algo, "__name__", repr(algo))
        )
    learner, device = kind.build(settings), hardware.device(options.device)
    rows, shape = as_samples(samples)
    if not options.whiten and (options.components or options.noise_floor):
        raise InputError("components and noise_floor belong to whitening. Set whiten=True.")
    if kind.needs_white_data and options.noise_floor:
        raise InputError(f"{kind.name} is defined on exactly white data. Leave noise_floor at 0.")

    whitening, notes = Whitening(np.zeros(rows.shape[1])), []
    if options.whiten or kind.needs_white_data:
        principal = resolved(partial(principal_components, [rows], device), options)
        whitening = principal.whitening(options)
        if not options.components and (dropped := rows.shape[1] - len(principal.axes)):
            notes.append(f"Directions without variance were dropped: {dropped} of {rows.shape[1]}.")
    data = whitening.apply([rows], device)
    if kind.needs_white_data and "units" not in settings:
        learner = kind.build(settings | {"units": data.shape[1]})
    model = fit_model(learner, Problem(data, whitening, shape), options.seed)
    for message in model.warnings:
        warnings.warn(message, stacklevel=3)
    return replace(model, warnings=(*notes, *model.warnings))
