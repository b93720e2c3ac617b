"""From corpora to whitened samples, through the cache."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cortexrun.arrays import require_finite
from cortexrun.components import flag
from cortexrun.errors import InputError
from cortexrun.findings import Corpus, timed
from cortexrun.interfaces.analysis import Measurement
from cortexrun.interfaces.dataset import Alteration, Dataset, Overlapping, Samples
from cortexrun.lazy import np, torch
from cortexrun.learners.base import Problem
from cortexrun.learners.whitening import (
    MAX_SIDE,
    Principal,
    WhiteningSettings,
    principal_components,
    resolved,
)
from cortexrun.support.cache import Entry, cached, code_checksum, digest


@dataclass(frozen=True)
class Prepared:
    """Whitened samples, and what analyses and reports need to know of them."""

    problem: Problem
    geometry: dict[str, Any]
    spread: float
    counts: dict[str, float]
    warnings: list[str]
    seconds: dict[str, float]
    controls: dict[str, list[Measurement]] = field(default_factory=dict)
    """The measures of random weights behind this whitening, as far as any run has taken them."""


@dataclass
class TrainingSet:
    """What a model learns from: `count` samples from each corpus, a `share` of them altered.

    The samples are drawn at most once, however many whitenings are asked for.
    """

    dataset: Dataset
    corpora: Sequence[Corpus]
    count: int
    seed: int
    alteration: Alteration | None = None
    share: float = 1.0
    _samples: list[Samples] = field(default_factory=list, init=False, repr=False)
    _principals: dict[bool, Principal] = field(default_factory=dict, init=False, repr=False)
    _latest: dict[str, Prepared] = field(default_factory=dict, init=False, repr=False)

    def key(self) -> list[Any]:
        """Return JSON data that is equal for training sets whose samples are the same."""
        return self._key_of(self.corpora)

    def forget(self) -> None:
        """Free the samples' memory. If they are needed again, the cache on disk has them."""
        self._samples, self._principals, self._latest = [], {}, {}

    def samples(self, device: str = "cpu") -> list[Samples]:
        """Return the samples of each corpus. A front end that can, runs on `device`."""
        if not self._samples:
            drawn = [self._draw(corpus, i, device) for i, corpus in enumerate(self.corpora)]
            first = drawn[0]
            for corpus, part in zip(self.corpora, drawn, strict=True):
                if (part.values.shape[1:], part.geometry) != (
                    first.values.shape[1:],
                    first.geometry,
                ):
                    raise InputError(
                        f"{corpus.source.name} and {self.corpora[0].source.name} give samples of "
                        "different layouts, so they cannot be mixed. Run them apart."
                    )
            self._samples = _equalled(drawn, self.seed)
        return self._samples

    def prepare(self, settings: WhiteningSettings, device: torch.device) -> Prepared:
        """Whiten the samples. They and their principal components are cached for any learner."""
        if (key := digest([settings.key(), str(device)])) not in self._latest:
            self.check_sizes(settings)
            self._latest = {}  # two whitenings need not be in memory at once
            self._latest = {key: self._whitened(settings, device)}
        return self._latest[key]

    def planned(self) -> tuple[int, tuple[int, int]] | None:
        """Return the most samples that will be drawn, and the shape of each, if known unread."""
        plans = [plan for x in self.corpora if (plan := self.dataset.planned(x, self.count))]
        if len(plans) < len(self.corpora):
            return None
        each, shape = min(plans)  # corpora are sampled equally
        return each * len(plans), shape

    def check_sizes(self, settings: WhiteningSettings) -> None:
        """Refuse, before the samples are drawn, sizes that no samples could be whitened with."""
        if not (plan := self.planned()):
            return
        samples, features = plan[0], math.prod(plan[1])
        if min(samples, features) > MAX_SIDE:
            raise InputError(
                f"--samples {self.count}: with over {MAX_SIDE:,} samples, each may have at most "
                f"{MAX_SIDE:,} features, and these have {features:,}. Give --samples "
                f"{MAX_SIDE // len(self.corpora)} at most, or make them smaller, as --map-size "
                "does."
            )
        most = min(samples - 1, features)
        for name in ("components", "noise_floor"):
            if (value := getattr(settings, name) or 0) > most:
                raise InputError(
                    f"{flag(name)} {value}: {samples:,} samples of {features:,} features "
                    f"vary along at most {most} directions. Lower it to {most} or less."
                )

    def _whitened(self, settings: WhiteningSettings, device: torch.device) -> Prepared:
        seconds: dict[str, float] = {}
        with timed(seconds, "sampling"):
            drawn = self.samples(device.type)
        parts = [part.values.reshape(len(part.values), -1) for part in drawn]
        with timed(seconds, "whitening"):
            principal = resolved(lambda exact: self._principal(parts, device, exact), settings)
            whitening = principal.whitening(settings)
            problem = Problem(whitening.apply(parts, device), whitening, drawn[0].values.shape[1:])
        features, kept = parts[0].shape[1], problem.data.shape[1]
        counts = {
            "samples": principal.samples,
            "components": kept,
            "variance_kept": float(principal.variances[:kept].sum() / principal.variances.sum()),
        }
        if settings.components is None:
            counts["directions_without_variance"] = features - kept
        for part in drawn:
            for name, count in part.counts.items():
                counts[f"data_{name}"] = counts.get(f"data_{name}", 0) + float(count)
        spread = float(np.sqrt(principal.variances.sum() / features))
        warnings = [warning for part in drawn for warning in part.warnings]
        return Prepared(problem, dict(drawn[0].geometry), spread, counts, warnings, seconds)

    def _key_of(self, corpora: Sequence[Corpus]) -> list[Any]:
        components = [self.dataset] + ([self.alteration] if self.alteration else [])
        return [
            [[part.key(), code_checksum(type(part))] for part in components],
            [corpus.source.model_dump() for corpus in corpora],
            [code_checksum(TrainingSet), self.count, self.seed, self.share],
        ]

    def _draw(self, corpus: Corpus, index: int, device: str) -> Samples:
        dataset = self.dataset.on(device)
        fresh: list[np.ndarray] = []

        def compute() -> Entry:
            seed = int(np.random.SeedSequence([self.seed, index]).generate_state(1)[0])
            alteration = self.alteration if self.share else None
            drawn = dataset.sample(corpus, self.count, seed, alteration)
            if alteration and self.share < 1:
                drawn = mixed(dataset.sample(corpus, self.count, seed), drawn, self.share, seed)
            fresh.append(drawn.values)
            arrays = {"values": drawn.values}
            if small := drawn.overlapping:
                arrays = {"values": small.sheet, "starts": small.starts}
            require_finite(arrays["values"], f"What was sampled from {corpus.source.name}")
            counts = {name: float(count) for name, count in drawn.counts.items()}
            return arrays, [dict(drawn.geometry), counts, drawn.warnings, small and small.width]

        key = [self._key_of([corpus]), index, device]
        arrays, (geometry, counts, warnings, width) = cached(key, compute)
        values = arrays["values"]
        if width:
            values = fresh[0] if fresh else Overlapping(values, arrays["starts"], width).cut()
        return Samples(values, geometry, counts, tuple(warnings))

    def _principal(self, parts: list[np.ndarray], device: torch.device, exact: bool) -> Principal:
        def compute() -> Entry:
            found = principal_components(parts, device, exact)
            arrays = {"mean": found.mean, "axes": found.axes, "variances": found.variances}
            return arrays, {"samples": found.samples, "exact": found.exact}

        if exact not in self._principals:
            arrays, info = cached([self.key(), "principal", device.type, exact], compute)
            self._principals[exact] = Principal(**(arrays | info))
        return self._principals[exact]


def halved(corpus: Corpus, half: str) -> Corpus:
    """Keep the odd or the even files of a corpus. A simulator's stimuli are new for every seed."""
    source = corpus.source
    if half == "both" or source.simulated:
        return corpus
    if len(corpus.files) < 2:
        raise InputError(
            f"--half {half}: {source.name} has too few files to split. Use --half both."
        )
    checksum = hashlib.sha256(f"{source.checksum} {half}".encode()).hexdigest()
    source = source.model_copy(update={"checksum": checksum})
    return replace(corpus, source=source, files=corpus.files[half == "even" :: 2])


def mixed(normal: Samples, altered: Samples, share: float, seed: int) -> Samples:
    """Return as many samples as `normal` has, a share of them taken from `altered`."""
    rng = np.random.default_rng(seed)
    count = min(round(share * len(normal.values)), len(altered.values))
    rows = rng.permutation(len(normal.values))[:count]
    if len(altered.values) == len(normal.values):  # drawn from the same places
        taken = np.isin(np.arange(len(normal.values)), rows)
        values = np.where(taken[:, None, None], altered.values, normal.values)
    else:
        values = normal.values.copy()
        values[rows] = altered.values[rng.permutation(len(altered.values))[:count]]
    warnings = tuple(dict.fromkeys(normal.warnings + altered.warnings))
    return Samples(values, normal.geometry, normal.counts, warnings)


def _equalled(drawn: list[Samples], seed: int) -> list[Samples]:
    """Cut corpora of fixed size down to the smallest, so that all weigh the same."""
    fewest, rng = min(len(part.values) for part in drawn), np.random.default_rng(seed)
    equal = []
    for part in drawn:
        if (count := len(part.values)) > fewest:
            note = f"Corpora are sampled equally: {fewest:,} of one's {count:,} samples were used."
            values = part.values[np.sort(rng.permutation(count)[:fewest])]
            part = Samples(values, part.geometry, part.counts, (*part.warnings, note))
        equal.append(part)
    return equal
