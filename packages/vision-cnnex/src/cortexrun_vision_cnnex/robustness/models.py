"""One trained network and all the models that are made from it.

Networks, laterals and scores are cached by data and settings, so nothing is computed twice.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from cortexrun.toolkit import Entry, cached, timed
from cortexrun_vision_cnnex.cnn.network import PaperCNN
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.attach import add_laterals
from cortexrun_vision_cnnex.laterals.batches import accuracy
from cortexrun_vision_cnnex.laterals.fine_tuning import fine_tune
from cortexrun_vision_cnnex.laterals.hebbian import Modulation, Wiring, rewired
from cortexrun_vision_cnnex.laterals.module import WithLaterals, restore
from cortexrun_vision_cnnex.robustness import connections, strengths
from cortexrun_vision_cnnex.robustness.evaluation import (
    Scores,
    attack_scores,
    best_median,
    noise_scores,
)
from cortexrun_vision_cnnex.robustness.fast_laterals import FastModulation, UniformModulation
from cortexrun_vision_cnnex.robustness.filters import FILTER_SIZES, InputFilter, filtered
from cortexrun_vision_cnnex.robustness.network_cache import NetworkCache, arrays, tensors

CONTEXT_IMAGES = 8192
TUNED_FILTERS = {"cnn-median-tuned": "median", "cnn-blur-tuned": "blur"}
SCRAMBLED_IMAGES = 1024


@dataclass
class Family:
    """The models of `settings.MODELS` for one data set, regulariser and seed."""

    networks: NetworkCache
    recipe: Recipe
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def data(self) -> ImageSet:
        return self.networks.data

    @property
    def regulariser(self) -> str:
        return self.recipe.regulariser

    @property
    def seed(self) -> int:
        return self.recipe.seed

    def key(self, *parts: Any) -> list[Any]:
        return self.networks.key(self.recipe, *parts)

    @cached_property
    def net(self) -> PaperCNN:
        """The plain network."""
        return self.networks.network("cnn", self.recipe, self.seconds)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The paper's lateral weights for each layer, on the CPU."""
        net = self.net

        def learn() -> Entry:
            with timed(self.seconds, "laterals"):
                return arrays(strengths.learn_weights(net, self.data.train.images)), None

        return dict(sorted(tensors(cached(self.key("weights"), learn)[0]).items()))

    def connection_measures(self) -> dict[str, float]:
        """Measure the first layer's lateral weights, beside their controls."""
        images = connections.scrambled(self.data.train.images[:SCRAMBLED_IMAGES], self.seed)
        unstructured = strengths.learn_weights(self.net, images)["relu1"]
        filters = self.net.conv1.weight.cpu()
        return connections.measures(filters, self.weights["relu1"], unstructured, self.seed)

    @cached_property
    def median_size(self) -> int:
        """The median filter that does best on the validation images."""
        return cached(self.key("median"), lambda: ({}, best_median(self.net, self.data)))[1]

    def model(self, name: str) -> nn.Module:
        """Return a model by name. That of `cnn-median` expects filtered images."""
        if name in ("cnn", "cnn-median"):
            return self.net
        if name == "cnn-noise-trained":
            return self.networks.network(name, self.recipe, self.seconds)

        def build() -> Entry:
            model = self._build(name)
            return arrays(model.state_dict()), model.description()

        state, description = cached(self.key("model", name), build)
        model = restore(self.net, tensors(state), description)
        fast = UniformModulation if name == "cnnex-uniform" else FastModulation
        model.laterals = nn.ModuleList(
            fast(**x.state_dict()) if isinstance(x, Modulation) else x for x in model.laterals
        )
        if name in TUNED_FILTERS:
            size = model.chosen["input"]["size"]
            model.register_forward_pre_hook(InputFilter(TUNED_FILTERS[name], size))
        return model

    def chosen(self, name: str) -> dict[str, dict[str, float]]:
        """Return what the validation images chose for a model, by layer."""
        if name == "cnn-median":
            return {"input": {"size": self.median_size}}
        model = self.model(name)
        return model.chosen if isinstance(model, WithLaterals) else {}

    def scores(self, name: str, *, stressed: bool = False) -> Scores:
        """Test a model under the table's conditions or, if `stressed`, under all the others."""

        def test() -> Entry:
            model, median = self.model(name), self.median_size if name == "cnn-median" else 0
            with timed(self.seconds, "testing"):
                return {}, noise_scores(model, self.data, median, "conv1" if stressed else None)

        return cached(self.key("scores", name, stressed), test)[1]

    def attacks(self, name: str) -> Scores:
        """Test a model on adversarial images made through it, and through the plain network."""

        def test() -> Entry:
            model = self.model(name)
            with timed(self.seconds, "attacks"):
                return {}, attack_scores(model, self.net, self.data)

        return cached(self.key("attacks", name), test)[1]

    def _build(self, name: str) -> WithLaterals:
        match name:
            case "cnnex":
                return self._searched(FastModulation)
            case "cnnex-shuffled":
                return self._searched(
                    lambda weight: FastModulation(rewired(weight, "shuffled", self.seed))
                )
            case "cnnex-uniform":
                return self._searched(UniformModulation)
            case "cnnex-tuned":
                return self._tuned(self.model("cnnex"), epochs=1, mixing=0, learning_rate=0.005)
            case "cnnex-plus-untuned":
                return self._with_context("learned")
            case "cnnex-plus":
                return self._tuned(self.model("cnnex-plus-untuned"))
            case "cnnex-plus-unmixed":
                return self._tuned(self.model("cnnex-plus-untuned"), mixing=0)
            case "cnnex-plus-off":
                return self._tuned(self._with_context("off"))
            case "cnnex-plus-shuffled":
                return self._tuned(self._with_context("shuffled"))
        return self._tuned_behind(TUNED_FILTERS[name])

    def _tuned_behind(self, kind: str) -> WithLaterals:
        """Tune on filtered images, at the size of filter that then does best on validation."""
        split, found = self.data.train, []
        with timed(self.seconds, "tuning"):
            plain = add_laterals(self.net, split.images[:2], strength=0)
            for size in FILTER_SIZES[kind]:
                images = filtered(split.images, kind, size)
                model = fine_tune(plain, images, split.labels, seed=self.seed)
                model.chosen = {"input": {"size": size}}
                noisy = filtered(self.data.noisy_validation, kind, size)
                found.append((accuracy(model, noisy, self.data.validation.labels), model))
        return max(found, key=lambda entry: entry[0])[1]

    def _searched(self, kind: Callable[[Tensor], Modulation]) -> WithLaterals:
        laterals = {layer: kind(x).to(self.data.device) for layer, x in self.weights.items()}
        with timed(self.seconds, "strengths"):
            images, labels = self.data.noisy_validation, self.data.validation.labels
            return strengths.with_best_strengths(self.net, laterals, images, labels)

    def _with_context(self, wiring: Wiring) -> WithLaterals:
        net, images = self.net, self.data.train.images[:CONTEXT_IMAGES]
        with timed(self.seconds, "laterals"):
            validation = self.data.validation.images
            return add_laterals(net, images, validation=validation, wiring=wiring, seed=self.seed)

    def _tuned(self, model: nn.Module, **settings: Any) -> WithLaterals:
        assert isinstance(model, WithLaterals)
        with timed(self.seconds, "tuning"):
            split = self.data.train
            return fine_tune(model, split.images, split.labels, seed=self.seed, **settings)
