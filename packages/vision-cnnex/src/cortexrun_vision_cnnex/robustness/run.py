"""A run of `vision-cnnex`: every model of every network, tested and gathered into a result."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import torch

from cortexrun import Result, Source, Table, hardware
from cortexrun.files import checksum
from cortexrun.toolkit import track
from cortexrun_vision_cnnex.cnn.stacked_sgd import repeatable
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.module import WithLaterals
from cortexrun_vision_cnnex.robustness import connections, own_network, summary
from cortexrun_vision_cnnex.robustness.models import Family
from cortexrun_vision_cnnex.robustness.network_cache import TRAINED_MODELS, NetworkCache, arrays
from cortexrun_vision_cnnex.robustness.own_network import OwnFamily
from cortexrun_vision_cnnex.settings import (
    ATTACKED_MODELS,
    CITATION,
    HEADLINES,
    OWN_HEADLINES,
    TABLE_MODELS,
    Reading,
    Robustness,
    Training,
)

PRINTED_CLASSES = 20
HOW_CHOSEN = (
    "The strengths of cnnex and its controls, and the filters' sizes, were chosen on "
    "labelled validation images under the test's own kinds and levels of noise. The settings of "
    "cnnex-plus and its controls were chosen without labels, under Gaussian and impulse noise "
    "and salt and pepper."
)


def read_images(settings: Robustness) -> ImageSet:
    """Read a run's data set."""
    return sets.load(settings.data[0], settings.part(Reading), trained=bool(settings.network))


def sources(settings: Robustness, data: ImageSet) -> list[Source]:
    """Return the images' source, and those of the user's network."""
    return [data.source, *(Source(name=str(x), checksum=checksum([x])) for x in settings.files())]


def networks_for(runs: Sequence[Robustness]) -> NetworkCache:
    """Read the data that some runs share, and list every network that they will ask for."""
    device = hardware.device(runs[0].device)
    if len(runs) == 1 and runs[0].network:
        own_network.check(runs[0])
    wanted = [
        (name, recipe)
        for settings in runs
        for recipe in _recipes(settings)
        for name in TRAINED_MODELS
        if name in (*TABLE_MODELS, *settings.models) and not settings.network
    ]
    return NetworkCache(read_images(runs[0]).to(device), wanted)


@repeatable()
def run(settings: Robustness, networks: NetworkCache) -> Result:
    """Test the paper's networks, or the user's, on the cache's data."""
    seconds: dict[str, float] = {}
    families = _families(settings, networks, seconds)
    first = families[0]
    data = first.data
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
    headlines = OWN_HEADLINES if settings.network else HEADLINES
    stimuli, stimuli_arrays = connections.stimuli_figure(data)
    result = Result(
        title=f"Lateral connections and noise: {data.name}",
        notes=[
            *summary.verdicts(accuracy, headlines),
            *_data_notes(data),
        ],
        metrics=summary.metrics(means),
        tables={
            **summary.tables(means, headlines),
            "accuracy": Table(accuracy),
            "means": Table(means),
            "classes": _classes_table(data),
            "chosen": Table(
                pd.DataFrame(choices, columns=[*summary.COLUMNS[:4], "layer", "setting", "value"])
            ),
        },
        figures=[*summary.curves(means), stimuli],
        arrays=stimuli_arrays,
        data=sources(settings, data),
        citations=[CITATION, *filter(None, [data.source.citation])],
        warnings=list(data.warnings),
        seconds=seconds,
        device=hardware.describe(data.device),
    )
    for name in ATTACKED_MODELS:
        if name in names and isinstance(model := first.model(name), WithLaterals):
            result.tensors[name] = arrays({k: _storable(x) for k, x in model.tensors().items()})
    if isinstance(first, OwnFamily):
        result.notes.append(first.pixels.describe())
        result.notes.append(
            f"The laterals learned from {len(first.learning_images):,} training images, and their "
            "settings were chosen without labels, on validation images with noise added. "
            "The median filter's size was chosen with labels, under the test's kinds of noise."
        )
    else:
        result.notes.append(HOW_CHOSEN)
        _add_connections(result, [x for x in families if isinstance(x, Family)])
    chance = 100 / data.classes
    if result.metrics[f"cnn/{first.regulariser}/clean"] < chance + min(chance / 2, 10):
        result.warnings.append(
            "The plain network is near chance on clean images, so these gains mean little. It "
            "needs more images or more --epochs. If it is yours, check --weights, --mean, --std, "
            "--side and which output stands for each class (classes.csv)."
        )
    return result


def _recipes(settings: Robustness) -> Iterator[Recipe]:
    for regulariser in _unique(settings.regulariser):
        for seed in range(settings.seed, settings.seed + settings.seeds):
            yield Recipe(settings.part(Training), regulariser, seed)


def _families(
    settings: Robustness, networks: NetworkCache, seconds: dict[str, float]
) -> Sequence[Family | OwnFamily]:
    if not settings.network:
        return [Family(networks, recipe, seconds) for recipe in _recipes(settings)]
    net, pixels = own_network.load(settings)
    data = own_network.labelled_for(net, networks.data, settings)
    layers = settings.layers or None
    return [OwnFamily(data, net, pixels, layers, settings.rule, settings.seed, seconds)]


def _data_notes(data: ImageSet) -> list[str]:
    counts = [len(split.labels) for split in (data.train, data.validation, data.test)]
    sizes = "{:,} training, {:,} validation and {:,} test images of {} x {} pixels."
    listed = [
        name if name == str(output) else f"{name!r} (output {output})"
        for output, name in data.class_names.items()
    ]
    if len(listed) > PRINTED_CLASSES:
        listed[PRINTED_CLASSES:] = ["and the rest in classes.csv"]
    return [
        sizes.format(*counts, *data.test.images.shape[2:]),
        *filter(None, [data.folder_note]),
        f"{len(data.class_names):,} classes, for the network's {data.classes:,} outputs: "
        f"{', '.join(listed)}.",
    ]


def _classes_table(data: ImageSet) -> Table:
    outputs = list(data.class_names)
    splits = {"training": data.train, "validation": data.validation, "test": data.test}
    counts = {
        f"{name}_images": split.labels.cpu().bincount(minlength=data.classes)[outputs].tolist()
        for name, split in splits.items()
    }
    return Table(pd.DataFrame({"output": outputs, "class": [*data.class_names.values()]} | counts))


def _add_connections(result: Result, families: list[Family]) -> None:
    rows = [
        {"dataset": x.data.name, "regulariser": x.regulariser, "seed": x.seed}
        | x.connection_measures()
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
