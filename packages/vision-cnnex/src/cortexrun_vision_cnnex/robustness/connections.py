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


def stripe_angles(filters: Tensor) -> Tensor:
    """Return the direction of each filter's stripes, in radians: 0 is vertical, pi / 2 level.

    It lies at right angles to the filter's mean frequency, weighted by power.
    """
    power = torch.fft.fft2(filters.detach(), s=(31, 31)).abs().square().sum(dim=1)
    frequency = _offsets(torch.fft.fftfreq(31))
    doubled = frequency.sgn().square() * (frequency.abs() < 0.5)  # opposite directions are one
    return ((power * doubled).sum(dim=(1, 2)).angle() + torch.pi) / 2


def contour(filters: Tensor, weight: Tensor) -> float:
    """Return a channel's mean weight onto itself along its stripes, less that across them.

    Each mean is over the places within 30 degrees of that axis, which lie at the same distances.
    The result is the median over the channels that ever respond.
    """
    own = weight.diagonal().movedim(-1, 0)
    place = _offsets(torch.arange(own.shape[-1]).float() - own.shape[-1] // 2)
    alignment = (2 * (place.angle() - stripe_angles(filters)[:, None, None])).cos() * (place != 0)
    along, across = (own.where(x > 0.5, torch.nan).nanmean((1, 2)) for x in (alignment, -alignment))
    return float((along - across).where(own.flatten(1).any(dim=1), torch.nan).nanquantile(0.5))


def scrambled(images: Tensor, seed: int) -> Tensor:
    """Deal each image's pixels out at random, which keeps its colours and destroys its contours."""
    generator, flat = torch.Generator().manual_seed(seed), images.flatten(2)
    order = torch.rand(len(flat), 1, flat.shape[2], generator=generator).argsort()
    return flat.gather(2, order.to(flat.device).expand_as(flat)).view_as(images)


def measures(filters: Tensor, weight: Tensor, unstructured: Tensor, seed: int) -> dict[str, float]:
    """Measure the claims and their controls. `unstructured` is learned from `scrambled` images."""

    def correlation(weight: Tensor) -> float:
        return float(torch.stack(likeness(filters, weight)).corrcoef()[0, 1])

    return {
        "balance": balance(weight),
        "excitatory_share": float((weight[surround_mask(weight)] > 0).float().mean()),
        "like_to_like": correlation(weight),
        "like_to_like_shuffled": correlation(rewired(weight, "shuffled", seed)),
        "contour": contour(filters, weight),
        "contour_scrambled": contour(filters, unstructured),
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


def _offsets(steps: Tensor) -> Tensor:
    """Return a square grid as complex numbers, whose real part counts rows."""
    return torch.complex(*torch.meshgrid(steps, steps, indexing="ij"))


def _tiles(images: Tensor) -> np.ndarray:
    return images.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()
