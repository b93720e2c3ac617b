"""Trained networks on demand: from the cache, or trained with others that will be wanted."""

import gc
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortexrun import InputError, hardware
from cortexrun.toolkit import MAX_THREADS, cache, code_checksum, in_threads, timed
from cortexrun_vision_cnnex import noise
from cortexrun_vision_cnnex.cnn import training
from cortexrun_vision_cnnex.cnn.cpu_sgd import quietly
from cortexrun_vision_cnnex.cnn.network import PaperCNN
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.settings import CONDITIONS

TRAINED_MODELS = ("cnn", "cnn-noise-trained")


class NetworkCache:
    """The trained networks of one data set. It trains missing ones, several of `wanted` at once.

    A CPU takes one for each thread, and a GPU as many as its free memory holds.
    """

    def __init__(self, data: ImageSet, wanted: Iterable[tuple[str, Recipe]] = ()) -> None:
        self.data = data
        self._waiting = dict.fromkeys(wanted)
        self._ready: dict[tuple[str, Recipe], PaperCNN] = {}

    def key(self, recipe: Recipe, *parts: Any) -> list[Any]:
        """Return the cache's key for a network, or for something made from it."""
        source = [self.data.source.checksum, *self.data.class_names.values()]
        identity = [source, recipe.training.key(), recipe.regulariser, recipe.seed]
        rounding = [] if self.data.train.images.is_cpu else [self.data.device.type]
        code = [code_checksum(NetworkCache), str(torch.__version__)]
        return ["vision-cnnex", *code, *identity, *parts, *rounding]

    def network(self, name: str, recipe: Recipe, seconds: dict[str, float]) -> PaperCNN:
        """Return one of TRAINED_MODELS on the data's device, adding any training to `seconds`."""
        self._waiting.pop((name, recipe), None)
        if (name, recipe) not in self._ready:
            if (stored := self._stored(name, recipe)) is not None:
                return stored.to(self.data.device)
            with timed(seconds, "training"):
                self._train(name, recipe)
        net = self._ready.pop((name, recipe))
        training.require_finite(net, "--learning-rate")
        return net.to(self.data.device)

    def _stored(self, name: str, recipe: Recipe) -> PaperCNN | None:
        if (entry := cache.lookup(self.key(recipe, "model", name))) is None:
            return None
        shape, padding = self.data.train.images.shape[1:], recipe.training.padding
        net = PaperCNN(shape, self.data.classes, padding=padding)
        net.load_state_dict(tensors(entry[0]))
        return net.eval()

    def _train(self, name: str, first: Recipe) -> None:
        images, labels, classes = self.data.train.images, self.data.train.labels, self.data.classes
        if name == "cnn-noise-trained":
            images = noise.corrupt_in_turn(images, CONDITIONS, 100)
        if images.is_cpu:
            recipes = self._together(name, first, min(torch.get_num_threads(), MAX_THREADS))
            with quietly():  # around all the threads, so that none undoes it for the others
                train = partial(training.train, images, labels, classes)
                nets = in_threads(train, recipes, "Training")
        else:
            size = hardware.stack_size(images.device, training.stacked_bytes(images))
            recipes = self._together(name, first, size)
            nets = _train_within_memory(images, labels, classes, recipes)
        for recipe, net in zip(recipes, nets, strict=True):
            self._ready[name, recipe] = net
            if all(x.isfinite().all() for x in net.parameters()):
                cache.store(self.key(recipe, "model", name), (arrays(net.state_dict()), None))

    def _together(self, name: str, first: Recipe, size: int) -> list[Recipe]:
        recipes = [first]
        for kind, recipe in list(self._waiting):
            if len(recipes) < size and kind == name and recipe.stack_key() == first.stack_key():
                del self._waiting[kind, recipe]
                recipes += [recipe] if self._stored(name, recipe) is None else []
        return recipes


def _train_within_memory(
    images: Tensor, labels: Tensor, classes: int, recipes: list[Recipe]
) -> list[PaperCNN]:
    """Train a stack on a GPU, halving its size each time that memory runs out."""
    nets: list[PaperCNN] = []
    size = len(recipes)
    while part := recipes[len(nets) :][:size]:
        with suppress(torch.OutOfMemoryError):
            nets += training.train_stack(images, labels, classes, part)
            continue
        if len(part) == 1:
            raise InputError(
                "The GPU has too little free memory to train one network. Run fewer --workers on "
                "it, lower --side, or use --device cpu."
            )
        size = len(part) // 2
        gc.collect()  # the failed stack and its graph must go before another graph is captured
    return nets


def arrays(state: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Convert a state for storing."""
    return {name: x.detach().cpu().contiguous().numpy() for name, x in state.items()}


def tensors(stored: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """Convert a stored state back."""
    return {name: torch.from_numpy(x.copy()) for name, x in stored.items()}
