"""Users' own learners and scikit-learn estimators, from a file or as Python objects."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

from cortexrun import registry
from cortexrun.errors import InputError, LearningError
from cortexrun.lazy import np, torch
from cortexrun.learners.base import Learner, Problem, Weights
from cortexrun.support.user_code import file_of, load_from_file

_SIZE_PARAMETERS = ("n_components", "n_clusters", "n_units", "units")
_WEIGHT_ATTRIBUTES = ("components_", "cluster_centers_", "means_")
_wrapped: dict[tuple[str, int], type[Learner]] = {}


def find_learner(algo: str) -> type[Learner]:
    """Return the learner that `--algo` names: an installed one, or `my_file.py:MyLearner`."""
    if algo in (installed := registry.learners()):
        return installed[algo]
    if not file_of(algo):
        raise InputError(
            f"--algo {algo}: choose one of {', '.join(installed)}, or my_file.py:Name."
        )
    thing = load_from_file(algo, "--algo")
    if (algo, id(thing)) not in _wrapped:
        _wrapped[algo, id(thing)] = as_learner(thing, algo, in_file=True)
    return _wrapped[algo, id(thing)]


def as_learner(thing: Any, name: str, *, in_file: bool = False) -> type[Learner]:
    """Return a Learner called `name` for a Learner class, an estimator, or a class with `fit`."""
    if isinstance(thing, type) and issubclass(thing, Learner):
        base, namespace = thing, {}
    elif hasattr(thing, "get_params"):
        base, namespace = Learner, {"learn": _estimator_learn(thing)}
    elif isinstance(thing, type) and hasattr(thing, "fit"):
        base, namespace = Learner, {"fit": _plain_fit(thing)}
    else:
        raise InputError(
            f"--algo {name} is neither a class with fit(data, generator) nor a scikit-learn "
            "estimator. Subclass cortexrun.Learner."
        )

    def reduce(self: Learner, protocol: int) -> Any:
        # The class has no name to import it by, so scikit-learn's workers make it again.
        return _rebuilt, (None if in_file else thing, name, dict(self))

    namespace["__reduce_ex__"] = reduce
    namespace |= {"name": name, "__doc__": thing.__doc__, "__module__": __name__}
    return type(getattr(thing, "__name__", "Estimator"), (base,), namespace)


def _rebuilt(thing: Any, name: str, settings: dict[str, Any]) -> Learner:
    return (find_learner(name) if thing is None else as_learner(thing, name)).build(settings)


def _plain_fit(kind: type) -> Any:
    def fit(self: Learner, data: torch.Tensor, generator: torch.Generator) -> Any:
        sizes = inspect.signature(kind).parameters.keys() & set(_SIZE_PARAMETERS)
        return kind(**dict.fromkeys(sizes, self.units)).fit(data, generator)

    return fit


def _estimator_learn(template: Any) -> Any:
    def learn(self: Learner, problem: Problem, generator: torch.Generator) -> Weights:
        from sklearn.base import clone

        estimator = template() if isinstance(template, type) else clone(template)
        wanted = dict.fromkeys(_SIZE_PARAMETERS, self.units)
        wanted["random_state"] = generator.initial_seed() % 2**32
        estimator.set_params(**{k: v for k, v in wanted.items() if k in estimator.get_params()})
        try:
            estimator.fit(problem.data.cpu().numpy().copy())
        except ValueError as error:
            raise LearningError(
                f"--algo {self.name} refused the data, which is whitened and so signed: {error}"
            ) from error
        found = [getattr(estimator, x) for x in _WEIGHT_ATTRIBUTES if hasattr(estimator, x)]
        if not found:
            raise InputError(
                f"--algo {self.name} has none of {', '.join(_WEIGHT_ATTRIBUTES)} after fitting, "
                "so it gives no receptive fields."
            )
        if len(found[0]) != self.units:
            raise LearningError(
                f"--algo {self.name} gave {len(found[0])} units. Its size is set from --units, "
                f"which is {self.units}: give --units {len(found[0])}."
            )
        steps, limit = getattr(estimator, "n_iter_", None), getattr(estimator, "max_iter", None)
        responds = hasattr(estimator, "transform") or hasattr(estimator, "predict_proba")
        return Weights(
            filters=torch.tensor(found[0]),
            bases=torch.tensor(estimator.mixing_.T) if hasattr(estimator, "mixing_") else None,
            converged=bool(np.max(steps) < limit) if steps is not None and limit else None,
            encoder=partial(_responses, estimator) if responds else None,
        )

    return learn


def _responses(estimator: Any, data: torch.Tensor) -> torch.Tensor:
    if data.requires_grad:
        raise InputError("No gradient passes through a scikit-learn estimator. Detach the input.")
    respond = getattr(estimator, "transform", None) or estimator.predict_proba
    values = torch.as_tensor(np.asarray(respond(data.float().cpu().numpy()))).to(data)
    if hasattr(estimator, "cluster_centers_"):  # distances fall where a response would rise
        return (values.mean(dim=1, keepdim=True) - values).relu()
    return values
