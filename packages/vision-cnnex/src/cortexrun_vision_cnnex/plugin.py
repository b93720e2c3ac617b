"""Convolutional networks with extra-classical receptive fields."""

from cortexrun import Experiment, hookimpl
from cortexrun_vision_cnnex.robustness.command import VisionCnnex
from cortexrun_vision_cnnex.surround.command import Surround


@hookimpl
def cortexrun_experiments() -> list[type[Experiment]]:
    return [VisionCnnex, Surround]
