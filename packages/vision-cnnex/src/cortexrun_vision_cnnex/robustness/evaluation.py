"""Testing a model on a data set's noisy and adversarial images."""

from torch import nn

from cortexrun_vision_cnnex import noise
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.batches import accuracy, batches
from cortexrun_vision_cnnex.laterals.module import WithLaterals, example_weight
from cortexrun_vision_cnnex.robustness import stress
from cortexrun_vision_cnnex.robustness.filters import FILTER_SIZES
from cortexrun_vision_cnnex.settings import CLEAN, CONDITIONS, OTHER_CONDITIONS, UNIT_NOISE

ATTACKED_IMAGES = 512

Scores = list[tuple[str, float, float]]  # noise, level, per cent correct


def best_median(net: nn.Module, data: ImageSet) -> int:
    """Return the size of median filter that does best on the noisy validation images."""

    def score(size: int) -> float:
        filtered = noise.median_filter(data.noisy_validation, size)
        return accuracy(net, filtered, data.validation.labels)

    return max(map(int, FILTER_SIZES["median"]), key=score)


def noise_scores(
    model: nn.Module, data: ImageSet, median: int = 0, stressed_layer: str | None = None
) -> Scores:
    """Test under the table's conditions or, given a layer, the others and noise in its units."""
    labels = data.test.labels
    scores = [
        (*condition, accuracy(model, data.noisy(condition, median), labels))
        for condition in (OTHER_CONDITIONS if stressed_layer else CONDITIONS)
    ]
    if stressed_layer:
        net = model.net if isinstance(model, WithLaterals) else model
        with stress.noisy_units(net.get_submodule(stressed_layer), UNIT_NOISE[1], seed=2):
            scores.append((*UNIT_NOISE, accuracy(model, data.noisy(CLEAN, median), labels)))
    return scores


def attack_scores(model: nn.Module, plain: nn.Module, data: ImageSet) -> Scores:
    """Test on some images attacked through the model itself, and through the plain network.

    The second kind shows up a model that only hides its gradient.
    """
    sample = data.test[:ATTACKED_IMAGES]
    radius = 0.1 if sample.images.shape[1] == 1 else 2 / 255
    images = [(x / 255).to(example_weight(model)) for x in batches(sample.images)]
    labels = sample.labels.to(images[0].device).split([len(x) for x in images])
    scores = []
    for kind, through, steps in (
        ("unattacked", model, 0),
        ("fgsm", model, 1),
        ("pgd", model, stress.PGD_STEPS),
        ("pgd-transfer", plain, stress.PGD_STEPS),
    ):
        attacked = [
            stress.adversarial(through, x, y, radius, steps) if steps else x
            for x, y in zip(images, labels, strict=True)
        ]
        scores.append((kind, round(radius, 4), accuracy(model, attacked, sample.labels)))
    return scores
