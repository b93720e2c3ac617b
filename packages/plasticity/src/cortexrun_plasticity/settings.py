"""What all rearing experiments share: their flags, and the two training sets that they compare."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cortexrun import Component, Experiment, InputError, Sense, Source
from cortexrun.toolkit import (
    SAXE_CITATION,
    Names,
    TrainingSet,
    combine,
    file_of,
    file_sources,
    senses,
)
from cortexrun_plasticity.manipulations import BUILT_IN, Manipulation, find
from cortexrun_plasticity.training_sets import mixture, unadapted


class Share(Component):
    """The dose that every manipulation has."""

    share: float = Field(default=1.0, ge=0, le=1, description="Share of the samples altered.")


class RearingExperiment(Share, Experiment):
    """An experiment whose flags are its own, those of the manipulation and those of its sense."""

    selectors = ("rearing", "algo", "preset")

    sense_kind: ClassVar[type[Sense] | None] = None
    manipulation_kind: ClassVar[type[Manipulation]]

    rearing: str = Field(
        description="goggle, tone, syndactyly, or my_file.py:MyRearing. Give it with --help to see "
        "its flags and those of its sense.",
        examples=list(BUILT_IN),
    )
    altered_data: Names = Field(
        default=(),
        description="Stimuli recorded under the manipulation, in place of simulating it on --data.",
    )
    whitening: Literal["adapts", "normal"] = Field(
        default="adapts",
        description="Whiten altered input by its own statistics, or keep the normal whitening.",
    )
    seeds: int = Field(
        default=5, gt=0, le=1000, description="Repeats, counted up from --seed, for the intervals."
    )

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        if "rearing" not in given:
            return cls
        manipulation = find(str(given["rearing"]))
        if manipulation.sense not in senses():
            raise InputError(
                f"--rearing {given['rearing']} needs the sense {manipulation.sense}, which is not "
                "installed. `cortex-run list` shows those that are."
            )
        sense = senses()[manipulation.sense].specialise(given)
        return _specialised(cls, manipulation, sense)  # type: ignore[return-value]

    @model_validator(mode="before")
    @classmethod
    def _ask_the_sense(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Let the sense check its own settings, and fill in those that follow from others."""
        if cls.sense_kind is None:
            return given
        own = {name: x for name, x in given.items() if name in cls.sense_kind.model_fields}
        return given | cls.sense_kind.build(own).settings()

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        sense, _ = self.sense(), self.manipulation()
        if self.whitening == "normal" and sense.learner().needs_white_data:
            raise ValueError(
                f"--whitening normal leaves altered input unwhite, and {sense.algo} is defined on "
                "white data. Choose another --algo."
            )
        if sense.seed + self.seeds > 2**32:
            raise ValueError("--seed plus --seeds must stay below 2^32. Lower --seed.")
        return self

    def sense(self) -> Sense:
        """Return the run of the sense that both rearings share."""
        assert self.sense_kind is not None
        return self.part(self.sense_kind)

    def manipulation(self) -> Manipulation:
        """Return the manipulation, with its settings."""
        return self.part(self.manipulation_kind)

    def repeats(self) -> list[Self]:
        """Return this experiment once for each of its seeds."""
        first = self.sense().seed
        return [self.model_copy(update={"seed": first + n, "seeds": 1}) for n in range(self.seeds)]

    def altered_training_set(self, normal: TrainingSet) -> TrainingSet:
        """Return what the altered model learns from."""
        if self.share == 0:
            return normal
        if self.altered_data:
            altered = mixture(normal, self._recorded().training_set(), self.share)
        else:
            altered = self.manipulation().training_set(self.sense(), self.share)
        return altered if self.whitening == "adapts" else unadapted(normal, altered)

    def alteration_key(self) -> Any:
        """Return JSON data that is equal for experiments that alter the stimuli in the same way."""
        return [self.manipulation().key(), self.share, self.altered_data, self.whitening]

    def code(self) -> list[type]:
        return [type(self), *self.sense().code()]

    def inputs(self) -> Any:
        return [self.sense().inputs(), self.rearing, self.altered_data]

    def sources(self) -> list[Source]:
        recorded = [corpus.source for corpus in self._recorded().corpora()]
        return self.sense().sources() + recorded + file_sources(file_of(self.rearing))

    def batch(self) -> Any:
        return self.sense().batch()

    def title(self, what: str) -> str:
        """Return a result's title."""
        sense = self.sense()
        data = ", ".join(corpus.source.label for corpus in sense.corpora())
        return f"{what} ({self.rearing}): {sense.algo} on {data}"

    def citations(self) -> list[str]:
        """Return the studies behind this experiment."""
        return [SAXE_CITATION, *filter(None, [self.manipulation_kind.citation])]

    def _recorded(self) -> Sense:
        return self.sense().model_copy(update={"data": self.altered_data})


@cache
def _specialised(
    base: type[RearingExperiment], manipulation: type[Manipulation], sense: type[Sense]
) -> type[RearingExperiment]:
    kind = combine(base, [manipulation, sense], {"share": manipulation.usual_share})
    kind.sense_kind, kind.manipulation_kind = sense, manipulation
    return kind
