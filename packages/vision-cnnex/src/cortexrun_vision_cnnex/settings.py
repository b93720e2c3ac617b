"""The settings of the paper's experiment. Importing this loads no numerical library."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from cortexrun import Component
from cortexrun.files import user_path
from cortexrun.toolkit import Device, File, Names, Seed, file_of, flag

CITATION = (
    "Hu, B. and Mihalas, S. (2018). Convolutional neural networks with extra-classical "
    "receptive fields."
)

Regulariser = Literal["none", "wd", "d", "wd+d"]
Scaling = Literal["training", "within", "half", "unit"]
ClassOrder = Literal["auto", "natural", "text"]
Condition = tuple[str, float]
"""A kind of noise and its level."""

SMALLEST_SIDE, LARGEST_SIDE = 16, 512  # of an image, in pixels
WEIGHT_DECAY = 0.005
DROPOUT = 0.5
STRENGTHS = (0.1, 0.01, 0.001, 0.0001)
SURROUNDS = {"relu1": 7, "relu2": 3}

CLEAN: Condition = ("none", 0.0)
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)
CONDITIONS = (CLEAN, *((kind, level) for kind in ("awgn", "spn") for level in LEVELS))
HEADLINES = (CLEAN, ("awgn", 0.5), ("spn", 0.5))
OWN_HEADLINES = (CLEAN, ("awgn", 0.1), ("awgn", 0.3), ("spn", 0.1), ("spn", 0.3))
"""What is printed for a user's network. One for photographs can be at chance by level 0.5."""
OTHER_CONDITIONS = (
    ("speckle", 0.8),
    ("blotches", 0.25),
    ("occlusion", 0.2),
    ("blur", 1.5),
    ("contrast", 0.75),
)
"""Corruptions that play no part in choosing any strength."""
UNIT_NOISE: Condition = ("units", 1.0)

MODELS = {
    "cnn": "the plain network",
    "cnnex": "the paper's lateral connections",
    "cnnex-shuffled": "control: cnnex with its weights shuffled",
    "cnnex-uniform": "control: cnnex with every weight at their mean",
    "cnn-median": "control: the plain network behind a median filter",
    "cnnex-tuned": "cnnex, its later layers then tuned on clean images",
    "cnnex-plus-untuned": "our laterals as add_laterals gives them, with no use of labels",
    "cnnex-plus-untuned-shuffled": "control: cnnex-plus-untuned with its laterals shuffled",
    "cnnex-plus-untuned-uniform": "control: cnnex-plus-untuned with every lateral at their mean",
    "cnnex-plus-untuned-off": "control: cnnex-plus-untuned with normalisation but no laterals",
    "cnnex-plus": "our laterals, the later layers then tuned on clean and mixed clean images",
    "cnnex-plus-unmixed": "cnnex-plus tuned on single clean images only",
    "cnnex-plus-off": "control: cnnex-plus with normalisation and tuning but no laterals",
    "cnnex-plus-shuffled": "control: cnnex-plus with its laterals shuffled",
    "cnn-median-tuned": "control: a median filter and the tuning of cnnex-plus, with no laterals",
    "cnn-blur-tuned": "control: a Gaussian blur and the tuning of cnnex-plus, with no laterals",
    "cnn-noise-trained": "reference: the plain network trained on the test's kinds of noise",
}
ExtraModel = Literal[
    "cnnex-tuned",
    "cnnex-plus-untuned",
    "cnnex-plus",
    "cnnex-plus-unmixed",
    "cnnex-plus-off",
    "cnnex-plus-shuffled",
    "cnn-median-tuned",
    "cnn-blur-tuned",
    "cnn-noise-trained",
]
PLUS_MODELS: tuple[ExtraModel, ...] = (
    "cnnex-plus-untuned",
    "cnnex-plus",
    "cnnex-plus-unmixed",
    "cnnex-plus-off",
    "cnnex-plus-shuffled",
    "cnn-median-tuned",
)
ATTACKED_MODELS = ("cnn", "cnnex", "cnnex-plus-untuned", "cnnex-plus")
PAPER_MODELS = ("cnn", "cnnex")
TABLE_MODELS = (*PAPER_MODELS, "cnnex-shuffled", "cnnex-uniform", "cnn-median")
"""The paper's two models and their controls, which every run includes."""


class Reading(Component):
    """How the images of class folders are read."""

    name = "cnnex-reading"

    side: int | None = Field(
        default=None,
        ge=SMALLEST_SIDE,
        le=LARGEST_SIDE,
        description="Crop and resize the images of class folders.",
    )
    variable: str | None = Field(
        default=None, description="The array to read from MAT and NPZ files that hold several."
    )
    image_axis: Literal["auto", "first", "last", "none"] = Field(
        default="auto", description="Where an array's images lie; none for one colour image."
    )
    class_order: ClassOrder = Field(
        default="auto",
        description="How class folders sort into outputs: natural puts 2 before 10, and text 10 "
        "before 2. auto is natural, but for --network asks where the two differ.",
    )


class Training(Component):
    """Stochastic gradient descent on minibatches of 64 (Hu and Mihalas, section 2.2)."""

    name = "cnnex-training"

    epochs: int = Field(default=10, ge=1, le=1000, description="Passes over the training images.")
    learning_rate: float = Field(default=0.01, gt=0, le=10, description="Step size.")
    momentum: float = Field(default=0.5, ge=0, lt=1, description="Momentum.")
    scaling: Scaling = Field(
        default="training",
        description="How pixels are standardised: by the training images' mean and spread, by "
        "their mean and the mean spread within an image (within), by 0.5 and 0.5, or not at all.",
    )
    padding: int = Field(
        default=0, ge=0, le=2, description="Zeros around each convolution's input."
    )
    short_batch: Literal["keep", "drop"] = Field(
        default="keep", description="What becomes of an epoch's last, short minibatch."
    )


_OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str | int | float) else value
)
_FOR_OWN_NETWORK = ("weights", "classes", "mean", "std", "layers", "rule")


class Robustness(Training, Reading):
    """Every setting of `cortex-run vision-cnnex`."""

    name = "cnnex-robustness"

    data: Names = Field(
        default=("digits",),
        min_length=1,
        max_length=1,
        examples=["digits", "mnist", "cifar10"],
        description="digits (5,000, offline), mnist, cifar10, or a folder of idx files, of "
        "CIFAR-10's binary files or of class subfolders.",
    )
    seeds: int = Field(default=3, ge=1, le=1000, description="Networks for each regulariser.")
    seed: Seed = Field(default=0, description="The first network's seed; the rest count up.")
    regulariser: Annotated[tuple[Regulariser, ...], _OneOrMore] = Field(
        default=("none",), min_length=1, description="Weight decay, dropout, both or neither."
    )
    models: Annotated[tuple[ExtraModel, ...], _OneOrMore] = Field(
        default=PLUS_MODELS, description="Models to test beside cnn, cnnex and their controls."
    )
    stress: bool = Field(
        default=False, description="Also test other corruptions, noisy units, FGSM and PGD."
    )
    network: str | None = Field(
        default=None,
        description="Your trained network instead of the paper's, as my_file.py:name: a torch "
        "module, or a function that makes one. It is given pixels in [0, 1], "
        "standardised by any --mean and --std.",
    )
    weights: File | None = Field(default=None, description="A safetensors state for --network.")
    classes: File | None = Field(
        default=None,
        description="A text file with the class of each output of --network on a line of its own.",
    )
    mean: Annotated[tuple[float, ...], _OneOrMore] = Field(
        default=(),
        description="Subtracted from pixels in [0, 1], after the noise, for --network: one value, "
        "or one for each colour. A timm network brings its own.",
    )
    std: Annotated[tuple[PositiveFloat, ...], _OneOrMore] = Field(
        default=(), description="What those pixels are then divided by."
    )
    layers: Names = Field(default=(), description="The layers of --network that get laterals.")
    rule: Literal["context", "paper"] = Field(
        default="context", description="The laterals for --network: ours or the paper's."
    )
    device: Device = "auto"

    @model_validator(mode="after")
    def _no_setting_is_ignored(self) -> Self:
        training = ("seeds", "regulariser", "models", *Training.model_fields)
        for name in training if self.network else _FOR_OWN_NETWORK:
            if getattr(self, name) != type(self).model_fields[name].default:
                verb = "does not apply to" if self.network else "needs"
                raise ValueError(f"{flag(name)} {verb} --network.")
        if {len(self.mean), len(self.std)} != {0} and {len(self.mean), len(self.std)} - {1, 3}:
            raise ValueError("Give both --mean and --std, each as one value or as three.")
        if self.classes and self.class_order != "auto":
            raise ValueError("--classes gives the order itself. Leave out --class-order.")
        return self

    def files(self) -> list[Path]:
        """Return the files that describe the user's network."""
        named = (file_of(self.network or ""), self.weights, self.classes)
        return [user_path(x) for x in named if x]
