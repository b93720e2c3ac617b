"""A user's trained network from a file, with laterals and their controls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from safetensors import SafetensorError
from safetensors.torch import load_model
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun.files import user_path
from cortexrun.toolkit import copy_network, load_from_file, timed
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.attach import Rule, add_laterals
from cortexrun_vision_cnnex.laterals.batches import outputs
from cortexrun_vision_cnnex.laterals.hebbian import Wiring
from cortexrun_vision_cnnex.laterals.module import WithLaterals
from cortexrun_vision_cnnex.robustness.class_outputs import match
from cortexrun_vision_cnnex.robustness.evaluation import (
    Scores,
    attack_scores,
    best_median,
    noise_scores,
)
from cortexrun_vision_cnnex.settings import Reading, Robustness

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


@dataclass(frozen=True)
class Pixels:
    """A hook that turns pixels in [0, 1], noise included, into what a network was trained on."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    colour: bool

    def __call__(self, _net: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        x = inputs[0].repeat(1, 3, 1, 1) if self.colour and inputs[0].shape[1] == 1 else inputs[0]
        if not self.mean:
            return x
        mean, std = (x.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return (x - mean) / std

    def describe(self) -> str:
        """Say what the network is given."""
        given = "The network is given pixels in [0, 1]"
        if not self.mean:
            return f"{given}, with no standardisation (--mean, --std)."
        mean, std = (" ".join(f"{x:g}" for x in values) for values in (self.mean, self.std))
        return f"{given}, with the noise added, less a mean of {mean} and divided by {std}."


def check(settings: Robustness) -> None:
    """Try the network on one image and on the classes' names, before all the images are read."""
    net, _ = load(settings)
    if seen := sets.preview(settings.data[0], settings.part(Reading)):
        names, sample = seen
        match(names, _output_count(net.cpu(), sample), settings.class_order, settings.classes)


def labelled_for(net: nn.Module, data: ImageSet, settings: Robustness) -> ImageSet:
    """Move the network to the data's device, and label each image with the network's own output."""
    count = _output_count(net.to(data.device), data.train.images[:2])
    order = settings.class_order if data.folder_note else "natural"
    return data.relabelled(
        match([*data.class_names.values()], count, order, settings.classes), count
    )


def load(settings: Robustness) -> tuple[nn.Module, Pixels]:
    """Return the module that `my_file.py:name` is or makes, and the hook on its input."""
    spec, weights = str(settings.network), settings.weights
    found = load_from_file(spec, "--network")
    try:
        net = copy_network(found) if isinstance(found, nn.Module) else found()
    except Exception as error:
        raise InputError(
            f"--network {spec} raised {error!r}. Name a torch module, or a function or class that "
            "makes one without arguments."
        ) from error
    if not isinstance(net, nn.Module):
        raise InputError(f"--network {spec} gave a {type(net).__name__}. Make it a torch module.")
    if weights:
        try:
            load_model(net, user_path(weights))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise InputError(
                f"--weights {weights}: {error}\nGive this network's state, as written by "
                "safetensors.torch.save_model."
            ) from error
    names = [name for name, _ in net.named_modules() if name]
    if unknown := [name for name in settings.layers if name not in names]:
        raise InputError(
            f"--layers: {spec} has no layer {unknown[0]!r}. Its first layers are: "
            f"{', '.join(names[:20])}."
        )
    pixels = _pixels(net, settings)
    net.register_forward_pre_hook(pixels)
    return net.eval(), pixels


def _pixels(net: nn.Module, settings: Robustness) -> Pixels:
    first = next((x for x in net.modules() if isinstance(x, nn.Conv2d)), None)
    colour = first is not None and first.in_channels == 3
    timm = getattr(net, "pretrained_cfg", {})
    mean, std = settings.mean or timm.get("mean", ()), settings.std or timm.get("std", ())
    if not mean and getattr(net, "main_input_name", None) == "pixel_values":
        raise InputError(
            f"--network {settings.network} is a transformers model, which leaves standardising to "
            "its image processor. Give that one's --mean and --std, or --mean 0 --std 1 for none."
        )
    return Pixels(tuple(mean), tuple(std), colour)


def _output_count(net: nn.Module, sample: Tensor) -> int:
    try:
        return outputs(net, sample).shape[1]
    except Exception as error:
        raise InputError(
            f"--network fails on images of shape {tuple(sample.shape)}: {error}\n--side sets the "
            "size of images from class folders."
        ) from error


@dataclass
class OwnFamily:
    """What `Family` is to the paper's network, for a network that is already trained."""

    data: ImageSet
    net: nn.Module
    pixels: Pixels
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
    def learning_images(self) -> Tensor:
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
