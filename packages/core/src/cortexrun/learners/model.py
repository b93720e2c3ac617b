"""A fitted model: the whitening, and the weights learned behind it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cortexrun import hardware, registry
from cortexrun.arrays import as_samples, require_axis_order
from cortexrun.errors import InputError, LearningError
from cortexrun.figures import Figure, Mosaic
from cortexrun.files import user_path
from cortexrun.findings import Findings
from cortexrun.lazy import np, torch
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.base import Learner, Problem, Weights
from cortexrun.learners.training import learn_across
from cortexrun.learners.whitening import Whitening
from cortexrun.support.added_settings import completed

if TYPE_CHECKING:
    from cortexrun.learners.torch_module import Encoder

_ARRAYS = ("filters", "bases", "unused")


@dataclass(frozen=True, repr=False)
class Model:
    """What a learner made of some data. `shape` is that of one sample.

    `learner` is None if the model came from a file and its learner's code is not at hand.
    `check` refuses samples that plainly have not passed a run's receptors. It is not saved.
    """

    algo: str
    settings: dict[str, Any]
    learner: Learner | None
    whitening: Whitening
    weights: Weights
    shape: tuple[int, ...]
    warnings: tuple[str, ...] = ()
    check: Callable[[Any], None] | None = None

    def __repr__(self) -> str:
        return f"<Model: {self.algo}, {len(self.weights.filters)} units>"

    def _repr_html_(self) -> str:
        from cortexrun.reports.html import result_html

        units, features = self.filters.shape
        state = {True: "It converged.", False: "It had not converged.", None: ""}[self.converged]
        sizes = (
            f"{units} units on {self.weights.filters.shape[1]} components of {features} features."
        )
        shown = Findings(f"Model: {self.algo}", [f"{sizes} {state}"], settings=self.settings)
        shown.warnings = list(self.warnings)
        if len(self.shape) == 2:
            caption = "Up to 100 units, each at its own scale, row 0 on top. Red is positive."
            figure = Figure(name="filters", title="Filters", caption=caption, panels=[Mosaic()])
            shown.arrays, shown.figures = (
                {"fields": self.filters.reshape(-1, *self.shape)},
                [figure],
            )
        return result_html(shown)

    @cached_property
    def filters(self) -> np.ndarray:
        """The map from a sample to each unit's input, (units, features)."""
        return _through(self.weights.filters, self.whitening.matrix)

    @cached_property
    def bases(self) -> np.ndarray:
        """What each unit adds to a reconstruction, (units, features)."""
        bases = self.weights.filters if self.weights.bases is None else self.weights.bases
        return _through(bases, self.whitening.inverse)

    @property
    def converged(self) -> bool | None:
        """Whether learning had levelled off; None if the learner does not say."""
        return self.weights.converged

    @property
    def unused(self) -> np.ndarray:
        """Which units respond to no sample, (units,)."""
        unused = self.weights.unused
        return np.zeros(len(self.filters), bool) if unused is None else unused.numpy()

    @hardware.full_precision()
    def transform(self, samples: Any) -> Any:
        """Return the nonlinear responses (samples, units), as numpy or torch like the input."""
        if self.check:
            self.check(samples)
        learner = self._learner()
        encoder = self.weights.encoder
        with torch.no_grad():
            if getattr(samples, "is_cuda", False) and not encoder:
                return self.as_module().to(samples.device)(samples)
            data = self._whiten(samples, torch.device("cpu"))
            responses = encoder(data) if encoder else learner.encode(data, self.weights)
        return responses.to(samples.device) if torch.is_tensor(samples) else responses.numpy()

    def as_module(self, stride: int | None = None) -> Encoder:
        """Return `transform` as a torch module, which moves between devices and passes gradients.

        With a `stride` it slides over images (images, channels, rows, columns) as a convolution
        does, without padding, and returns maps (images, units, rows, columns).
        """
        from cortexrun.learners.torch_module import Encoder

        return Encoder(self.whitening, self._learner(), self.weights, self.shape, stride)

    @hardware.full_precision()
    def resume(
        self, samples: Any, *, seed: int = 0, device: str = "auto", **settings: Any
    ) -> Model:
        """Return the model after more learning from these samples, behind the same whitening.

        `settings` change the learner's, such as `steps` or `learning_rate`.
        """
        learner = self._learner()
        learner = type(learner).build(learner.settings() | settings)
        if not learner.can_resume() or learner.units != len(self.filters):
            raise InputError(f"{self.algo} cannot go on from these weights. Fit it afresh.")
        data = self._whiten(samples, hardware.device(device))
        return fit_model(learner, Problem(data, self.whitening, self.shape, self.weights), seed)

    def save(self, path: str | Path) -> None:
        """Write the model as safetensors. Its `filters` and `bases` are in the data's space."""
        from safetensors.numpy import save

        weights = self.weights
        arrays = {"filters": self.filters, "bases": self.bases}
        arrays |= {f"whitening.{k}": x for k, x in vars(self.whitening).items() if x is not None}
        tensors = {f"weights.{name}": getattr(weights, name) for name in _ARRAYS}
        tensors |= {f"state.{name}": x for name, x in weights.state.items()}
        arrays |= {name: x.numpy() for name, x in tensors.items() if x is not None}
        header = {
            "algo": self.algo,
            "settings": self.settings,
            "shape": self.shape,
            "warnings": self.warnings,
            "converged": weights.converged,
            "objective": weights.objective,
            "own_encoder": weights.encoder is not None,
        }
        arrays = {name: np.asarray(x, order="C") for name, x in arrays.items()}
        user_path(path).write_bytes(save(arrays, {"cortexrun": json.dumps(header)}))

    @classmethod
    def load(cls, path: str | Path, algo: str | None = None) -> Model:
        """Read a saved model. A learner's own file is run only if `algo` names it."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(user_path(path), "numpy") as file:
                header = json.loads((file.metadata() or {})["cortexrun"])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a whole cortex-run model: {error}.") from error

        def group(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

        kind = find_learner(algo) if algo else registry.learners().get(header["algo"])
        settings = completed(header["settings"])
        tensors: dict[str, Any] = {k: torch.tensor(x) for k, x in group("weights.").items()}
        weights = Weights(
            **tensors,
            state={name: torch.tensor(x) for name, x in group("state.").items()},
            converged=header["converged"],
            objective=header["objective"],
            encoder=_lost_encoder if header.get("own_encoder") else None,
        )
        return cls(
            algo=header["algo"],
            settings=settings,
            learner=kind.build(settings) if kind else None,
            whitening=Whitening(**group("whitening.")),
            weights=weights,
            shape=tuple(header["shape"]),
            warnings=tuple(header["warnings"]),
        )

    def _learner(self) -> Learner:
        if self.learner is None:
            raise InputError(
                f"This needs the code of {self.algo}, which opening a result never runs. If you "
                f"trust it, use Model.load(path, algo={self.algo!r})."
            )
        return self.learner

    def _whiten(self, samples: Any, device: torch.device) -> torch.Tensor:
        rows, shape = as_samples(samples)
        require_axis_order(shape, self.shape)
        if rows.shape[1] != len(self.whitening.mean):
            raise InputError(
                f"The samples have {rows.shape[1]} features, but the model was fitted to "
                f"{len(self.whitening.mean)}."
            )
        return self.whitening.apply([rows], device)


def fit_model(learner: Learner, problem: Problem, seed: int) -> Model:
    """Fit one learner to whitened data."""
    outcome = next(fit_models([learner], problem, [seed]))
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def fit_models(
    learners: Sequence[Learner], problems: Problem | Sequence[Problem], seeds: Sequence[int]
) -> Iterator[Model | Exception]:
    """Yield, in order, the model or the failure of learners that share a stack key.

    They have one problem, or one each of the same shape.
    """
    problems = [problems] * len(learners) if isinstance(problems, Problem) else problems
    if refusal := learners[0].refusal(problems[0].data.shape[1]):
        yield from (InputError(refusal) for _ in learners)
        return
    generators = [torch.Generator(problems[0].data.device).manual_seed(seed) for seed in seeds]
    outcomes = learn_across(learners, problems, generators)
    for learner, problem, outcome in zip(learners, problems, outcomes, strict=True):
        try:
            yield outcome if isinstance(outcome, Exception) else _model(learner, outcome, problem)
        except Exception as error:
            yield error


def _model(learner: Learner, learned: Any, problem: Problem) -> Model:
    weights = learned if isinstance(learned, Weights) else Weights(learned)
    expected = (learner.units, problem.data.shape[1])

    def checked(values: Any) -> torch.Tensor:
        if tuple(getattr(values, "shape", ())) != expected:
            found = getattr(values, "shape", type(values).__name__)
            raise LearningError(
                f"{learner.name} returned {found}; fit must return weights of shape "
                f"(units, components) = {expected}."
            )
        values = values if torch.is_tensor(values) else np.array(values, np.float32, order="C")
        tensor = torch.as_tensor(values).detach().to("cpu", torch.float32)
        if not tensor.isfinite().all():
            raise LearningError(f"{learner.name} returned NaN or infinite weights: it diverged.")
        return tensor

    filters = checked(weights.filters)
    unused = ~filters.any(dim=1)
    weights = replace(
        weights,
        filters=filters,
        converged=None if weights.converged is None else bool(weights.converged),
        objective=None if weights.objective is None else float(weights.objective),
        bases=None if weights.bases is None else checked(weights.bases),
        state={name: x.detach().cpu() for name, x in weights.state.items()},
        unused=unused if weights.unused is None else unused | weights.unused.cpu(),
    )
    warnings = []
    if weights.converged is False:
        warnings.append(f"{learner.name} had not converged when it stopped. Give it more steps.")
    if weights.unused is not None and (count := int(weights.unused.sum())):
        warnings.append(f"{count} of {learner.units} units are unused: they respond to no sample.")
    settings, whitening = learner.settings(), problem.whitening
    return Model(learner.name, settings, learner, whitening, weights, problem.shape, (*warnings,))


def _lost_encoder(data: torch.Tensor) -> torch.Tensor:
    raise InputError(
        "This model's response, such as an estimator's, cannot be saved. Fit it again."
    )


def _through(weights: torch.Tensor, matrix: np.ndarray | None) -> np.ndarray:
    return weights.numpy().copy() if matrix is None else weights.numpy() @ matrix
