"""What the paper's lateral weights look like: its figures 2 and 3, and section 3.1's claims."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortexrun.figures import Figure, Mosaic, Plot, Series
from cortexrun_vision_cnnex.data.sets import ImageSet
from cortexrun_vision_cnnex.laterals.hebbian import rewired, surround_mask
from cortexrun_vision_cnnex.settings import CLEAN

Arrays = dict[str, np.ndarray]


def balance(weight: Tensor) -> float:
    """Return (excitation - inhibition) / (excitation + inhibition): 0 is balance."""
    surround = weight[surround_mask(weight)]
    return float(surround.sum() / surround.abs().sum())


def likeness(filters: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for each pair of different channels, their filters' cosine and their mean weight."""
    unit = functional.normalize(filters.detach().flatten(1), dim=1)
    j, k = torch.triu_indices(len(unit), len(unit), offset=1)
    mean_weight = weight.sum(dim=(2, 3)) / (weight[0, 0].numel() - 1)
    return (unit @ unit.T)[j, k], mean_weight[j, k]


def measures(filters: Tensor, weight: Tensor, seed: int) -> dict[str, float]:
    """Measure both claims, the second also with the weights shuffled."""

    def correlation(weight: Tensor) -> float:
        return float(torch.stack(likeness(filters, weight)).corrcoef()[0, 1])

    return {
        "balance": balance(weight),
        "excitatory_share": float((weight[surround_mask(weight)] > 0).float().mean()),
        "like_to_like": correlation(weight),
        "like_to_like_shuffled": correlation(rewired(weight, "shuffled", seed)),
    }


def stimuli_figure(data: ImageSet) -> tuple[Figure, Arrays]:
    """Draw the paper's figure 2."""
    labels = data.test.labels.cpu()
    shown = [int((labels == label).nonzero()[0]) for label in labels.unique()[:10]]
    conditions = (CLEAN, ("awgn", 0.2), ("spn", 0.2))
    tiles = torch.cat([data.noisy(x)[shown] for x in conditions]).cpu() / 255
    figure = Figure(
        name="stimuli",
        title="Test images (the paper's figure 2)",
        caption="Clean, with Gaussian noise of 0.2, and with salt and pepper of 0.2.",
        panels=[Mosaic(array="stimuli", columns=len(shown), palette="grey")],
    )
    return figure, {"stimuli": _tiles(tiles)}


def weights_figures(filters: Tensor, weight: Tensor) -> tuple[list[Figure], Arrays]:
    """Draw the paper's figure 3, and weight against likeness of tuning."""
    cosines, means = likeness(filters, weight)
    filters = filters.detach()
    if filters.shape[1] == 3:
        filters = 0.5 + 0.5 * filters / filters.abs().amax(dim=(1, 2, 3), keepdim=True)
    onto = int(weight.flatten(1).any(dim=1).byte().argmax())  # the first channel that ever fires
    count = len(weight)
    mosaics = Figure(
        name="laterals",
        title="Filters and lateral weights of the first layer (the paper's figure 3)",
        caption="Red excites and blue inhibits, on one scale. One network: the first of the run.",
        columns=1,
        panels=[
            Mosaic(array="filters", columns=count, palette="signed-grey", title="Filters"),
            Mosaic(
                array="laterals",
                columns=count,
                shared_scale=True,
                title=f"Weights from each onto filter {onto + 1}",
            ),
        ],
    )
    scatter = Figure(
        name="like-to-like",
        title="Lateral weight against likeness of tuning",
        caption="A point for each pair of different first-layer channels, in one network.",
        panels=[
            Plot(
                series=[Series(label="pairs of channels", x=cosines, y=means, kind="points")],
                xlabel="Cosine between the two filters",
                ylabel="Mean weight over the surround",
            )
        ],
    )
    return [mosaics, scatter], {"filters": _tiles(filters), "laterals": weight[onto].numpy()}


def _tiles(images: Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()
