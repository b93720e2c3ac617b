"""`cortex-run vision-cnnex`. Importing this loads no numerical library."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from cortexrun import Experiment, Reproduction, Result, Source
from cortexrun_vision_cnnex.settings import Reading, Robustness


class VisionCnnex(Experiment, Robustness):
    """Give a CNN lateral connections learned without labels, and test it under noise."""

    name = "vision-cnnex"
    paper = "hu-mihalas"
    data_keys = ("mnist", "cifar10")
    small = {"seeds": 1, "epochs": 1, "models": []}

    def run(self) -> Result:
        from cortexrun_vision_cnnex.robustness import run

        return run.run(self, run.networks_for([self]))

    def inputs(self) -> Any:
        return [self.data, self.part(Reading).key(), self.network, self.weights, self.classes]

    def sources(self) -> list[Source]:
        from cortexrun_vision_cnnex.robustness import run

        return run.sources(self, run.read_images(self))

    def batch(self) -> Any:
        return [self.data, self.part(Reading).key(), bool(self.network), self.device]

    @classmethod
    def run_batch(cls, experiments: Sequence[Self]) -> Iterator[tuple[int, Result | Exception]]:
        """Read the data and make its noisy images once, and on a GPU train networks together."""
        from cortexrun_vision_cnnex.robustness import run

        networks = run.networks_for(experiments)
        for index, experiment in enumerate(experiments):
            try:
                yield index, run.run(experiment, networks)
            except Exception as error:
                yield index, error

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        from cortexrun_vision_cnnex.robustness.reproduction import reproduce

        return reproduce(request)
