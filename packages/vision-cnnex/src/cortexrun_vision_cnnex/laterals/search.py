"""Choosing the laterals' settings without labels, by how well they keep the clean outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun import InputError
from cortexrun_vision_cnnex import noise
from cortexrun_vision_cnnex.laterals.batches import outputs
from cortexrun_vision_cnnex.settings import Condition

SAMPLE_VALUES = 2**22  # pixel values kept for the thresholds and the search, within these counts:
SAMPLE_IMAGES = (32, 1024)

Fidelity = Callable[[], Tensor]


class Sample:
    """A bounded sample of a stream of batches, each image as likely as any other to be in it."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.kept: list[tuple[float, Tensor]] = []

    def drawn_from(self, stream: Iterable[Tensor]) -> Iterator[Tensor]:
        """Yield the stream's batches, and sample them as they pass."""
        fewest, most = SAMPLE_IMAGES
        for batch in stream:
            limit = min(most, max(fewest, SAMPLE_VALUES // batch[0].numel()))
            lots = torch.rand(len(batch), generator=self.generator).tolist()
            last = self.kept[-1][0] if len(self.kept) >= limit else 1
            self.kept += [(lot, batch[i].clone()) for i, lot in enumerate(lots) if lot < last]
            self.kept = sorted(self.kept, key=lambda entry: entry[0])[:limit]
            yield batch

    def images(self) -> list[Tensor]:
        """Return the sample, as one stack for each size of image."""
        if not self.kept:
            raise InputError("There are no images. Give some clean ones; a few hundred will do.")
        shapes = dict.fromkeys(x.shape for _, x in self.kept)
        return [torch.stack([x for _, x in self.kept if x.shape == shape]) for shape in shapes]


def fidelity(
    model: nn.Module, clean: list[Tensor], conditions: Sequence[Condition], seed: int
) -> Fidelity:
    """Return a measure of how well the model, as it then is, keeps its present clean outputs.

    Each image is given one of the conditions. Its score is the correlation of its noisy with its
    clean output, both taken about the mean clean output.
    """
    noisy = [noise.corrupt_in_range(x, conditions, seed) for x in clean]
    targets = outputs(model, clean)
    centre = targets.mean(dim=0)

    def centred(found: Tensor) -> Tensor:
        return found - centre - (found - centre).mean(dim=1, keepdim=True)

    def scores() -> Tensor:
        found = centred(outputs(model, noisy))
        return functional.cosine_similarity(found, centred(targets)).nan_to_num(-1)

    return scores


def best_settings(
    lateral: nn.Module, choices: Mapping[str, Sequence[float]], scores: Fidelity
) -> dict[str, float]:
    """Return the best of a lateral's settings, changing one at a time from the first values.

    Many changes are tried on few images, so each must gain over twice its standard error. So must
    the laterals as a whole, or their strength is left at zero.
    """

    def attempt(settings: Mapping[str, float]) -> Tensor:
        apply(lateral, settings)
        return scores()

    def better(new: Tensor, old: Tensor) -> bool:
        gains = new - old
        return len(gains) > 1 and float(gains.mean()) > 2 * float(gains.std()) / len(gains) ** 0.5

    best = {setting: values[0] for setting, values in choices.items()}
    without, best_scores = attempt(best | {"strength": 0.0}), attempt(best)
    for setting, values in choices.items():
        for value in values[1:]:
            if better(found := attempt(best | {setting: value}), best_scores):
                best, best_scores = best | {setting: value}, found
    return best if better(best_scores, without) else best | {"strength": 0.0}


def apply(lateral: nn.Module, settings: Mapping[str, float]) -> None:
    """Give a lateral these settings."""
    for setting, value in settings.items():
        lateral.get_buffer(setting).fill_(value)
