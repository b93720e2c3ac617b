"""The settings of the paper's experiment. Importing this loads no numerical library."""

from typing import Literal

from pydantic import Field

from cortexrun import Component

CITATION = (
    "Hu, B. and Mihalas, S. (2018). Convolutional neural networks with extra-classical "
    "receptive fields."
)

Regulariser = Literal["none", "wd", "d", "wd+d"]
Scaling = Literal["training", "within", "half", "unit"]
Condition = tuple[str, float]
"""A kind of noise and its level."""

WEIGHT_DECAY = 0.005
DROPOUT = 0.5
STRENGTHS = (0.1, 0.01, 0.001, 0.0001)
SURROUNDS = {"relu1": 7, "relu2": 3}

CLEAN: Condition = ("none", 0.0)
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)
CONDITIONS = (CLEAN, *((kind, level) for kind in ("awgn", "spn") for level in LEVELS))
HEADLINES = (CLEAN, ("awgn", 0.5), ("spn", 0.5))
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
    "cnn-noise-trained": "reference: the plain network trained on the test's kinds of noise",
}
ExtraModel = Literal[
    "cnnex-tuned",
    "cnnex-plus-untuned",
    "cnnex-plus",
    "cnnex-plus-unmixed",
    "cnnex-plus-off",
    "cnnex-plus-shuffled",
    "cnn-noise-trained",
]
PLUS_MODELS: tuple[ExtraModel, ...] = (
    "cnnex-plus-untuned",
    "cnnex-plus",
    "cnnex-plus-unmixed",
    "cnnex-plus-off",
    "cnnex-plus-shuffled",
)
ATTACKED_MODELS = ("cnn", "cnnex", "cnnex-plus-untuned", "cnnex-plus")
PAPER_MODELS = ("cnn", "cnnex")
TABLE_MODELS = (*PAPER_MODELS, "cnnex-shuffled", "cnnex-uniform", "cnn-median")
"""The paper's two models and their controls, which every run includes."""


class Reading(Component):
    """How the images of class folders are read."""

    name = "cnnex-reading"

    side: int | None = Field(
        default=None, ge=16, le=512, description="Crop and resize the images of class folders."
    )
    variable: str | None = Field(
        default=None, description="The array to read from MAT and NPZ files that hold several."
    )
    image_axis: Literal["auto", "first", "last", "none"] = Field(
        default="auto", description="Where an array's images lie; none for one colour image."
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
