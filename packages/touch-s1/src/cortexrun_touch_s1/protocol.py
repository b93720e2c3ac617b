"""A session in S1: map each unit's field on the skin."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from cortexrun import Analysis, Fields, Measurement
from cortexrun.toolkit import (
    Cells,
    Electrode,
    Mapped,
    NetworkSubject,
    Probed,
    RunSubject,
    Subject,
    gated,
    map_fields,
)
from cortexrun_touch_s1.layout import TIP, Layout
from cortexrun_touch_s1.stimulator import Skin

_TOUCHES = 256  # from which each unit takes the two that drive it best
_DOT_SHARE = 0.1  # of the skin that random dots press, for reverse correlation


def probe(
    subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
) -> dict[str, Probed]:
    """Measure every layer's fields. A run's are its filters, and a network's are estimated."""
    assert isinstance(subject.receptors, Skin)
    layout, found = subject.receptors.layout, {}
    maps = _map(subject, layout, seed) if isinstance(subject, NetworkSubject) else {}
    for layer in subject.layers:
        if isinstance(subject, RunSubject):
            values, absent = subject.model.filters.reshape(-1, *subject.model.shape), {}
            mapping, felt = Measurement(notes=["The fields are the run's own filters."]), values
        else:
            mapped = gated(maps[layer], (slice(None), slice(None)))
            values, absent = mapped.fields * layout.mask, mapped.absent
            mapping, felt = mapped.measurement(), mapped.energy
        fields = Fields(values, layout.geometry(), seed, cells=cells, absent=absent)
        parts = [mapping, *(analysis.measure(fields) for analysis in analyses)]
        found[layer] = Probed(fields, parts, np.count_nonzero(felt[:, layout.mask], axis=1) > 0)
    return found


def _map(network: NetworkSubject, layout: Layout, seed: int) -> dict[str, Mapped]:
    """Map the units that lie under a fingertip, the index finger's if there is one."""
    regions = layout.labels == TIP + 2, layout.labels >= TIP, layout.mask
    tip = next(region for region in regions if region.any())
    parts, _ = ndimage.label(tip)
    point = (np.array(ndimage.center_of_mass(parts == 1)) + 0.5) / tip.shape
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.standard_normal((_TOUCHES, *tip.shape)), (0, 1.5, 1.5))
    # From a few spots to half of the skin, so that both light and heavy touch are tried.
    touches = (smooth / smooth.std() - rng.uniform(0, 2, (_TOUCHES, 1, 1))).clip(0, 1)
    backgrounds = torch.tensor(touches * layout.mask, dtype=torch.float32)[:, None, None]
    electrode = Electrode.under(network, point)
    return map_fields(electrode, backgrounds, torch.ones(1, 1), _DOT_SHARE, seed)
