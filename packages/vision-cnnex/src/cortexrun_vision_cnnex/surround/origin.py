"""The run whose fields get surrounds, and the images that it learned them from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

import cortexrun
from cortexrun import Corpus, Dataset, InputError, Result, Source
from cortexrun.files import file_corpus, user_path
from cortexrun.toolkit import Tileable, halved, senses

SENSE = "vision-rf"


@runtime_checkable
class V1Receptors(Tileable, Protocol):
    """What `surround` needs of that sense's data set."""

    @property
    def adaptation_px(self) -> float:
        """The width over which the receptors adapt to the local mean, or 0 if they do not."""


@dataclass(frozen=True)
class Origin:
    """A learned run, its `fields` (units, side, side), and the preprocessing in `receptors`."""

    result: Result
    fields: np.ndarray
    dataset: Dataset
    receptors: V1Receptors
    corpora: list[Corpus]
    sources: list[Source]


def open_run(run_dir: str, moved: Sequence[str] = ()) -> Origin:
    """Open a run and find its images, at `moved` if that is given. No learner's code is run."""
    folder = user_path(run_dir)
    result = cortexrun.load(folder)
    settings = result.settings
    _require_learned_v1(result, run_dir)
    kind = senses()[SENSE].dataset
    dataset = kind.build({name: settings[name] for name in kind.model_fields if name in settings})
    if not isinstance(dataset, V1Receptors):
        raise InputError(f"The installed {SENSE} cannot tile an image. Upgrade cortexrun-{SENSE}.")
    names = settings["data"]
    if moved and len(moved) != len(names):
        raise InputError(
            f"--data names {len(moved)} corpora, but {run_dir} learned from {len(names)}: "
            f"{', '.join(names)}. Give the new place of each, in that order."
        )
    corpora = [
        _same_corpus(dataset, name, settings["half"], recorded, run_dir)
        for name, recorded in zip(moved or names, result.data, strict=False)
    ]
    read = *corpora, file_corpus(str(Path(run_dir, "fields.npy")), [folder / "fields.npy"])
    return Origin(result, result.fields, dataset, dataset, corpora, [x.source for x in read])


def _require_learned_v1(result: Result, run_dir: str) -> None:
    experiment = result.settings.get("experiment")
    way_out = f"Give a folder that `cortex-run {SENSE}` wrote."
    if experiment == "measure":
        raise InputError(
            f"{run_dir} holds fields that were measured, not learned, so it has no images to learn "
            f"lateral connections from. {way_out}"
        )
    if experiment != SENSE or "fields" not in result.arrays:
        other = experiment not in (None, SENSE) and "grid" not in result.settings
        what = f"a run of {experiment}" if other else "a summary of several runs"
        raise InputError(f"{run_dir} is {what}, and surrounds need one run of {SENSE}. {way_out}")
    if SENSE not in senses():
        raise InputError(
            f"Reading the images of {run_dir} needs {SENSE}, which is not installed. "
            f"Install cortexrun-{SENSE}."
        )


def _same_corpus(dataset: Dataset, name: str, half: str, recorded: Source, run_dir: str) -> Corpus:
    way_out = f"Give --data the place where {recorded.name} is now"
    try:
        corpus = halved(dataset.corpus(name), half)
    except InputError as error:
        raise InputError(f"Cannot find the images of {run_dir}: {error}\n{way_out}.") from error
    if corpus.source.checksum != recorded.checksum:
        raise InputError(
            f"The images in {name} are not those that {run_dir} learned from: their checksums "
            f"differ. {way_out}, unchanged, or run {SENSE} again on these."
        )
    return corpus
