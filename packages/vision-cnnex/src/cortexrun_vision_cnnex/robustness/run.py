"""A run of `vision-cnnex`: every model of every network, tested and gathered into a result."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from cortexrun import Result, Table, hardware
from cortexrun.toolkit import track
from cortexrun_vision_cnnex.cnn.stacked_sgd import repeatable
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.module import WithLaterals
from cortexrun_vision_cnnex.robustness import connections, summary
from cortexrun_vision_cnnex.robustness.models import Family
from cortexrun_vision_cnnex.robustness.network_cache import TRAINED_MODELS, NetworkCache, arrays
from cortexrun_vision_cnnex.robustness.own_network import OwnFamily, load_network
from cortexrun_vision_cnnex.settings import (
    ATTACKED_MODELS,
    CITATION,
    TABLE_MODELS,
    Training,
)

if TYPE_CHECKING:
    from cortexrun_vision_cnnex.robustness.command import VisionCnnex

HOW_CHOSEN = (
    "The strengths of cnnex and its controls, and the median filter's size, were chosen on "
    "labelled validation images under the test's own kinds and levels of noise. The settings of "
    "cnnex-plus and its controls were chosen without labels, on clean and impulse-noise ones."
)


def networks_for(runs: Sequence["VisionCnnex"], data: ImageSet) -> NetworkCache:
    """Move the data to the runs' device, and list every network that they will ask for."""
    wanted = [
        (name, recipe)
        for settings in runs
        for recipe in _recipes(settings)
        for name in TRAINED_MODELS
        if name in (*TABLE_MODELS, *settings.models) and not settings.network
    ]
    return NetworkCache(data.to(hardware.device(runs[0].device)), wanted)


@repeatable()
def run(settings: "VisionCnnex", networks: NetworkCache) -> Result:
    """Test the paper's networks, or the user's, on the cache's data."""
    data = networks.data
    seconds: dict[str, float] = {}
    families = _families(settings, networks, seconds)
    first = families[0]
    names = _unique([*TABLE_MODELS, *settings.models])
    names = first.names if isinstance(first, OwnFamily) else names
    scores, choices = [], []
    for family, name in track([(x, name) for x in families for name in names], "Models"):
        found = family.scores(name)
        if settings.stress:
            found = found + family.scores(name, stressed=True)
            found += family.attacks(name) if name in ATTACKED_MODELS else []
        which = (data.name, name, family.regulariser, family.seed)
        scores += [(*which, *score) for score in found]
        for layer, chosen in family.chosen(name).items():
            choices += [(*which, layer, *choice) for choice in chosen.items()]

    accuracy = pd.DataFrame(scores, columns=summary.COLUMNS)
    means = summary.cell_means(accuracy)
    stimuli, stimuli_arrays = connections.stimuli_figure(data)
    sizes = [len(split.labels) for split in (data.train, data.validation, data.test)]
    result = Result(
        title=f"Lateral connections and noise: {data.name}",
        notes=[
            *summary.verdicts(accuracy),
            "{:,} training, {:,} validation and {:,} test images.".format(*sizes),
        ],
        metrics=summary.metrics(means),
        tables={
            **summary.tables(means),
            "accuracy": Table(accuracy),
            "means": Table(means),
            "chosen": Table(
                pd.DataFrame(choices, columns=[*summary.COLUMNS[:4], "layer", "setting", "value"])
            ),
        },
        figures=[*summary.curves(means), stimuli],
        arrays=stimuli_arrays,
        data=settings.inputs_beside(data.source),
        citations=[CITATION, *filter(None, [data.source.citation])],
        warnings=list(data.warnings),
        seconds=seconds,
        device=hardware.describe(data.device),
    )
    for name in ATTACKED_MODELS:
        if name in names and isinstance(model := first.model(name), WithLaterals):
            result.tensors[name] = arrays({k: _storable(x) for k, x in model.tensors().items()})
    if isinstance(first, OwnFamily):
        result.notes.append(
            f"The laterals learned from {len(first.learning_images):,} training images, and their "
            "settings were chosen without labels, on clean and impulse-noise validation images. "
            "The median filter's size was chosen with labels, under the test's kinds of noise."
        )
    else:
        result.notes.append(HOW_CHOSEN)
        _add_connections(result, [x for x in families if isinstance(x, Family)])
    chance = 100 / data.classes
    if result.metrics[f"cnn/{first.regulariser}/clean"] < chance + min(chance / 2, 10):
        result.warnings.append(
            "The plain network is near chance on clean images, so these gains mean little. It "
            "needs more images, more --epochs or, if it is yours, its trained --weights."
        )
    return result


def _recipes(settings: "VisionCnnex") -> Iterator[Recipe]:
    for regulariser in _unique(settings.regulariser):
        for seed in range(settings.seed, settings.seed + settings.seeds):
            yield Recipe(settings.part(Training), regulariser, seed)


def _families(
    settings: "VisionCnnex", networks: NetworkCache, seconds: dict[str, float]
) -> Sequence[Family | OwnFamily]:
    if not settings.network:
        return [Family(networks, recipe, seconds) for recipe in _recipes(settings)]
    data, layers = networks.data, settings.layers or None
    net = load_network(settings.network, settings.weights, data)
    return [OwnFamily(data, net, layers, settings.rule, settings.seed, seconds)]


def _add_connections(result: Result, families: list[Family]) -> None:
    rows = [
        {"dataset": x.data.name, "regulariser": x.regulariser, "seed": x.seed}
        | connections.measures(x.net.conv1.weight.cpu(), x.weights["relu1"], x.seed)
        for x in families
    ]
    table = pd.DataFrame(rows)
    result.tables["connections"] = Table(table)
    mean = table[table["regulariser"] == families[0].regulariser].mean(numeric_only=True)
    result.metrics |= {str(k): float(x) for k, x in mean.drop("seed").dropna().items()}
    result.notes.append(
        f"The paper's first-layer weights have a balance of {mean['balance']:+.2f} (0 is as much "
        f"excitation as inhibition). They correlate with likeness of tuning at "
        f"{mean['like_to_like']:+.2f} (shuffled: {mean['like_to_like_shuffled']:+.2f})."
    )
    figures, tiles = connections.weights_figures(
        families[0].net.conv1.weight.cpu(), families[0].weights["relu1"]
    )
    result.figures += figures
    result.arrays |= tiles


def _storable(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor  # numpy has no such type


def _unique(items: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(items))
