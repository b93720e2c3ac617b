"""A run's fields tiled over an image: a column of all its units at every place."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cortexrun.hardware import matmul
from cortexrun.toolkit import Tileable


def tiled(images: np.ndarray, side: int) -> np.ndarray:
    """Cut (..., rows, columns) into abutting patches (..., down, across, side, side)."""
    *leading, rows, columns = images.shape
    down, across = rows // side, columns // side
    whole = images[..., : down * side, : across * side]
    return np.ascontiguousarray(whole.reshape(*leading, down, side, across, side).swapaxes(-2, -3))


@dataclass(frozen=True)
class Sheet:
    """`fields` (units, side, side), behind the preprocessing of the sense that learned them.

    Places do not overlap, so that what one tells of another is the scene's doing and not that of
    shared pixels.
    """

    fields: Tensor
    receptors: Tileable

    @property
    def side(self) -> int:
        """The side of a field in pixels, which is also the step between places."""
        return self.fields.shape[-1]

    def rates(self, patches: np.ndarray) -> Tensor:
        """Return the classical responses (..., units) to patches (..., side, side).

        This is equation 1 of Hu and Mihalas: the field's product with the sample, here rectified
        and squared.
        """
        samples = torch.from_numpy(self.receptors.normalise(patches)).to(self.fields)
        drive = matmul(samples.reshape(-1, self.side**2), self.fields.flatten(1).T)
        return drive.relu_().square_().view(*patches.shape[:-2], len(self.fields))

    def maps(self, images: np.ndarray) -> Tensor:
        """Return the classical responses (images, down, across, units) to receptor images."""
        return self.rates(tiled(images, self.side))

    def centres(self) -> np.ndarray:
        """Return the centroid of each field's energy, (units, 2): its row and column in a patch."""
        energy = self.fields.square().cpu().numpy()
        total = energy.sum(axis=(1, 2)).clip(min=1e-30)
        moments = np.einsum("urc,arc->ua", energy, np.indices(energy.shape[1:]))
        return np.asarray(moments / total[:, None])
