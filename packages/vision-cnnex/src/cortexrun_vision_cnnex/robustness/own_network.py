"""A user's trained network from a file, with laterals and their controls."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model
from torch import nn

from cortexrun import InputError
from cortexrun.toolkit import load_from_file, timed
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.attach import Rule, add_laterals
from cortexrun_vision_cnnex.laterals.batches import outputs
from cortexrun_vision_cnnex.laterals.hebbian import Wiring
from cortexrun_vision_cnnex.laterals.module import WithLaterals
from cortexrun_vision_cnnex.robustness.evaluation import (
    Scores,
    attack_scores,
    best_median,
    noise_scores,
)

LEARNING_VALUES = 2**24  # the laterals learn from about this many pixel values of training images
WIRINGS: dict[Rule, dict[str, Wiring]] = {
    "paper": {"cnnex": "learned", "cnnex-shuffled": "shuffled", "cnnex-uniform": "uniform"},
    "context": {
        "cnnex-plus-untuned": "learned",
        "cnnex-plus-untuned-shuffled": "shuffled",
        "cnnex-plus-untuned-uniform": "uniform",
        "cnnex-plus-untuned-off": "off",
    },
}


def load_network(spec: str, weights: str | None, data: ImageSet) -> nn.Module:
    """Return the module that `my_file.py:name` is or makes, having tried it on the data."""
    found = load_from_file(spec, "--network")
    try:
        net = copy.deepcopy(found) if isinstance(found, nn.Module) else found()
    except Exception as error:
        raise InputError(
            f"--network {spec} raised {error!r}. Name a torch module, or a function or class that "
            "makes one without arguments."
        ) from error
    if not isinstance(net, nn.Module):
        raise InputError(f"--network {spec} gave a {type(net).__name__}. Make it a torch module.")
    if weights:
        try:
            load_model(net, Path(weights).expanduser())
        except (OSError, SafetensorError, RuntimeError) as error:
            raise InputError(
                f"--weights {weights}: {error}\nGive this network's state, as written by "
                "safetensors.torch.save_model."
            ) from error
    sample = data.train.images[:2]
    first = next((x for x in net.modules() if isinstance(x, nn.Conv2d)), None)
    if sample.shape[1] == 1 and first is not None and first.in_channels == 3:
        net.register_forward_pre_hook(_grey_as_colour)
    try:
        classes = outputs(net.to(data.device).eval(), sample).shape[1]
    except Exception as error:
        raise InputError(
            f"--network {spec} fails on images of shape {tuple(sample.shape)}: {error}\nIt is "
            "given pixels in [0, 1]; --side sets the size of images from class folders."
        ) from error
    if classes != data.classes:
        raise InputError(
            f"--network {spec} gives {classes} scores, but the data has {data.classes} classes. "
            "Give one score for each class, in the sorted order of their names."
        )
    return net


def _grey_as_colour(_net: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    return inputs[0].repeat(1, 3, 1, 1)


@dataclass
class OwnFamily:
    """What `Family` is to the paper's network, for a network that is already trained."""

    data: ImageSet
    net: nn.Module
    layers: Sequence[str] | None
    rule: Rule
    seed: int
    seconds: dict[str, float]
    regulariser: str = "none"
    _models: dict[str, WithLaterals] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return ["cnn", *WIRINGS[self.rule], "cnn-median"]

    @property
    def learning_images(self) -> torch.Tensor:
        images = self.data.train.images
        return images[: max(256, LEARNING_VALUES // images[0].numel())]

    @cached_property
    def median_size(self) -> int:
        return best_median(self.net, self.data)

    def model(self, name: str) -> nn.Module:
        if name not in WIRINGS[self.rule]:
            return self.net
        if name not in self._models:
            with timed(self.seconds, "laterals"):
                self._models[name] = add_laterals(
                    self.net,
                    self.learning_images,
                    self.layers,
                    rule=self.rule,
                    validation=self.data.validation.images,
                    wiring=WIRINGS[self.rule][name],
                    seed=self.seed,
                )
        return self._models[name]

    def chosen(self, name: str) -> dict[str, dict[str, float]]:
        if name == "cnn-median":
            return {"input": {"size": self.median_size}}
        return getattr(self.model(name), "chosen", {})

    def scores(self, name: str, *, stressed: bool = False) -> Scores:
        model, median = self.model(name), self.median_size if name == "cnn-median" else 0
        first_layer = next(iter(self.chosen(self.names[1])))
        with timed(self.seconds, "testing"):
            return noise_scores(model, self.data, median, first_layer if stressed else None)

    def attacks(self, name: str) -> Scores:
        with timed(self.seconds, "attacks"):
            return attack_scores(self.model(name), self.net, self.data)
