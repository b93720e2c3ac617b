"""`cortex-run surround`. Importing this loads no numerical library."""

from __future__ import annotations

from typing import Any

from cortexrun import Experiment, Result, Source
from cortexrun_vision_cnnex.surround.settings import SurroundSettings


class Surround(Experiment, SurroundSettings):
    """Learn lateral connections between the V1 fields of a run, and probe their surrounds."""

    name = "surround"
    positional = ("run_dir",)

    def run(self) -> Result:
        from cortexrun_vision_cnnex.surround import study

        return study.run(self)

    def inputs(self) -> Any:
        return [self.run_dir, self.data]

    def sources(self) -> list[Source]:
        from cortexrun_vision_cnnex.surround.origin import open_run

        return open_run(self.run_dir, self.data).sources
