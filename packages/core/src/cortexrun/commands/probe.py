"""`cortex-run probe`: a physiologist's experiments on a run or on any torch module."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Self

from cortexrun import hardware, registry
from cortexrun.commands.model_settings import ModelSettings
from cortexrun.components import combine
from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Source, Table, borrow_figures, timed
from cortexrun.interfaces.experiment import CellsFile, Experiment, Seed
from cortexrun.interfaces.probes import Probed, Protocol
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np, pd, torch
from cortexrun.learners.base import MAX_UNITS
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses
from cortexrun.subjects.network import NetworkSubject

MAX_FIELD_VALUES = 2**27
SILENT = "the unit did not respond"
_FEWEST = 10  # units whose median may stand for a layer in which most lack the measure


class Probe(ModelSettings, Experiment):
    """Measure the tuning and the fields of a run, or of the layers of any torch module."""

    name = "probe"
    positional = ("sense", "model")
    selectors = ("sense",)

    cells: CellsFile = None
    seed: Seed = 0

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        if "sense" not in given:
            return cls
        name = str(given["sense"])
        protocol = _protocol(name)
        analyses = [kind for kind in registry.analyses(name) if not kind.probes]
        parts = [senses.sense(name).presenter(), protocol, *analyses]
        return combine(cls, parts, protocol.defaults)

    def sources(self) -> list[Source]:
        return self.model_sources() + scoring.file_sources(self.cells)

    def run(self) -> Result:
        kinds, protocol = registry.analyses(self.sense), self.part(_protocol(self.sense))
        analyses = [self.part(kind) for kind in kinds if not kind.probes]
        cells = scoring.own_cells(self.cells, kinds)
        seconds: dict[str, float] = {}
        with timed(seconds, "loading"):
            subject = self.subject()
        if "receptors" in self.layer and not isinstance(subject, NetworkSubject):
            raise InputError("--layer receptors has no units to probe. Choose rate, code or drive.")
        if isinstance(subject, NetworkSubject):
            _require_few_enough(subject)
        with timed(seconds, "probing"), torch.enable_grad():
            probed = protocol.probe(subject, analyses, self.seed, cells)
            twin = _twin(subject, self.seed)
            control = protocol.probe(twin, analyses, self.seed, cells) if twin else {}
        layers = {name: _layer(name, x, control.get(name)) for name, x in probed.items()}
        for name, x in probed.items() if len(probed) > 1 else ():  # the tables give the verdicts
            layers[name].notes = [note for part in x.found for note in part.notes]
        twins = {name: _layer(name, x, None) for name, x in control.items()}
        result = _joined(f"{self.sense}: {subject.label} under the electrode", layers)
        _set_side_by_side(result, layers, twins, protocol.headline)
        maps = [x.fields.values if x.maps is None else x.maps for x in probed.values()]
        result.arrays["fields"] = np.concatenate(maps)
        if twin:
            result.notes.append("The control is the same model with random weights.")
        else:
            result.warnings.append(
                "No parameter reaches these layers, so there is no untrained control."
            )
        result.data = [*subject.sources, *scoring.file_sources(self.cells)]
        result.seconds, result.device = seconds, hardware.describe(torch.device(subject.device))
        return result


def _protocol(sense: str) -> type[Protocol]:
    protocol = senses.sense(sense).protocol
    if protocol is None:
        raise InputError(
            f"{sense} has no `protocol` for probing a model. `cortex-run measure {sense}` measures "
            "its fields."
        )
    return protocol


def _twin(subject: Subject, seed: int) -> Subject | None:
    """Return the untrained twin, unless it is a network that responds just as the trained one."""
    if not isinstance(subject, NetworkSubject):
        return subject.untrained(seed)
    twin, noise = subject.untrained(seed), _noise(subject)
    pairs = zip(subject.record(noise).values(), twin.record(noise).values(), strict=True)
    return None if all(torch.equal(*pair) for pair in pairs) else twin


def _noise(network: NetworkSubject) -> torch.Tensor:
    shape = (16, *[1] * bool(network.channels), *network.presentation.extent())
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def _require_few_enough(network: NetworkSubject) -> None:
    extent = network.presentation.extent()
    units = {name: x.shape[1] for name, x in network.record(_noise(network)[:1]).items()}
    most = min(MAX_UNITS, MAX_FIELD_VALUES // math.prod(extent) if network.channels else MAX_UNITS)
    if sum(units.values()) > most:
        raise InputError(
            f"--layer {' '.join(units)}: {sum(units.values()):,} units are past the limit of "
            f"{most:,} for stimuli of this size. Probe fewer layers at a time, or an earlier one."
        )


def _layer(name: str, probed: Probed, control: Probed | None) -> Result:
    """Gather one layer. A unit is kept if it responded, whatever became of its field."""
    result = scoring.gather(name, probed.fields, probed.found, control.found if control else None)
    result.arrays |= probed.arrays
    units = result.units
    units.insert(3, "field_reason", units["reason"])
    units["kept"], units["reason"] = probed.responsive, np.where(probed.responsive, "", SILENT)
    units.insert(0, "layer", name)
    result.metrics["units_kept"] = int(probed.responsive.sum())
    return result


def _joined(title: str, layers: Mapping[str, Result]) -> Result:
    """Join the layers. If there are several, each one's name goes before its scores and metrics."""
    whole = Result(title, tables={"units": Table(_units(layers))})
    for name, layer in layers.items():
        key, label = (f"{name}.", f"{name}: ") if len(layers) > 1 else ("", "")
        whole.scores += [
            x.model_copy(update={"name": key + x.name, "label": label + x.label})
            for x in layer.scores
        ]
        whole.metrics |= {key + metric: x for metric, x in layer.metrics.items()}
        whole.notes += [label + " ".join(layer.notes)] if label else layer.notes
        whole.warnings += [label + warning for warning in layer.warnings]
        whole.geometry = layer.geometry
        whole.draw_on(layer)
        layer.figures = [x.model_copy(update={"section": f"Layer {name}"}) for x in layer.figures]
        borrow_figures(whole, layer, f"layer {name}")
    whole.metrics |= {"units": len(whole.units), "units_kept": int(whole.units["kept"].sum())}
    return whole


def _units(layers: Mapping[str, Result]) -> pd.DataFrame:
    return pd.concat([layer.units for layer in layers.values()], ignore_index=True)


def _set_side_by_side(
    whole: Result,
    layers: Mapping[str, Result],
    twins: Mapping[str, Result],
    headline: Mapping[str, str],
) -> None:
    """Add a table and a figure of each layer's median unit, beside its untrained twin's."""
    rows, series = [], {column: list[Series]() for column in headline}
    for weights, role, results in (("trained", "model", layers), ("untrained", "control", twins)):
        kept = [x.units[x.units["kept"]].reindex(columns=[*headline]) for x in results.values()]
        common = [x.loc[:, x.count() >= min(_FEWEST, len(x) / 2)] for x in kept]
        quartiles = [x.quantile([0.25, 0.5, 0.75]).reindex(columns=[*headline]) for x in common]
        for place, (name, x) in enumerate(results.items()):
            counts = {"Units": len(x.units), "Responding": len(kept[place])}
            medians = {text: quartiles[place][column][0.5] for column, text in headline.items()}
            rows.append((place, {"Layer": name, "Weights": weights, **counts, **medians}))
        for column in headline if results else ():
            low, median, high = np.transpose([x[column] for x in quartiles])
            places = np.arange(len(results)) + (-0.08 if role == "model" else 0.08)
            marks = {"label": weights, "role": role, "kind": "points", "low": low, "high": high}
            series[column].append(Series(x=places, y=median, **marks))
    table = pd.DataFrame([row for _, row in sorted(rows, key=lambda x: x[0])])
    caption = "Medians over the responding units that have the measure"
    whole.tables["layers"] = Table(table, "Layer by layer", f"{caption}.")
    if twins:
        whole.tables["control-units"] = Table(_units(twins))
    ticks = {name: float(place) for place, name in enumerate(layers)}
    axis = {"xlabel": "Layer", "xticks": ticks, "xlim": (-0.5, len(layers) - 0.5)}
    panels = [Plot(series=series[name], ylabel=text, **axis) for name, text in headline.items()]
    caption += ", and their quartiles."
    whole.figures.insert(
        0, Figure(name="layers", title="Layer by layer", caption=caption, panels=panels)
    )
