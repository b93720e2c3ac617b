"""The settings of `cortex-run vision-cnnex`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cortexrun import Experiment, Reproduction, Result, Source
from cortexrun.files import checksum
from cortexrun.toolkit import Device, File, Names, Seed, file_of, flag
from cortexrun_vision_cnnex.settings import PLUS_MODELS, ExtraModel, Reading, Regulariser, Training

if TYPE_CHECKING:
    from cortexrun_vision_cnnex.data.sets import ImageSet

_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class VisionCnnex(Experiment, Training, Reading):
    """Give a CNN lateral connections learned without labels, and test it under noise."""

    name = "vision-cnnex"
    paper = "hu-mihalas"
    data_keys = ("mnist", "cifar10")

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
        "module, or a function that makes one. It is given pixels in [0, 1].",
    )
    weights: File | None = Field(default=None, description="A safetensors state for --network.")
    layers: Names = Field(default=(), description="The layers of --network that get laterals.")
    rule: Literal["context", "paper"] = Field(
        default="context", description="The laterals for --network: ours or the paper's."
    )
    device: Device = "auto"

    @model_validator(mode="after")
    def _no_setting_is_ignored(self) -> Self:
        training = ("seeds", "regulariser", "models", *Training.model_fields)
        for name in training if self.network else ("weights", "layers", "rule"):
            if getattr(self, name) != type(self).model_fields[name].default:
                verb = "does not apply to" if self.network else "needs"
                raise ValueError(f"{flag(name)} {verb} --network.")
        return self

    def run(self) -> Result:
        from cortexrun_vision_cnnex.robustness import run

        return run.run(self, run.networks_for([self], self._load()))

    def inputs(self) -> Any:
        return [self.data, self.part(Reading).key(), self.network, self.weights]

    def sources(self) -> list[Source]:
        return self.inputs_beside(self._load().source)

    def inputs_beside(self, images: Source) -> list[Source]:
        """Return the images' source, and those of the user's network."""
        files = [file_of(self.network or ""), self.weights and Path(self.weights).expanduser()]
        return [images, *(Source(name=str(x), checksum=checksum([x])) for x in files if x)]

    def batch(self) -> Any:
        return [self.data, self.part(Reading).key(), self.device]

    @classmethod
    def run_batch(cls, experiments: Sequence[Self]) -> Iterator[tuple[int, Result | Exception]]:
        """Read the data and make its noisy images once, and on a GPU train networks together."""
        from cortexrun_vision_cnnex.robustness import run

        networks = run.networks_for(experiments, experiments[0]._load())
        for index, experiment in enumerate(experiments):
            try:
                yield index, run.run(experiment, networks)
            except Exception as error:
                yield index, error

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        from cortexrun_vision_cnnex.robustness.reproduction import reproduce

        return reproduce(request)

    def _load(self) -> ImageSet:
        from cortexrun_vision_cnnex.data.sets import load

        return load(self.data[0], self.part(Reading))
