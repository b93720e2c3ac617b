"""A session in A1: map the fields, then play tones and ripples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cortexrun import Analysis, Fields, Measurement
from cortexrun.toolkit import Cells, Probed, RunSubject, Subject, correlated
from cortexrun_audio_a1 import chords
from cortexrun_audio_a1.comparisons import probing, tones
from cortexrun_audio_a1.electrode import NetworkListener, RunListener, listener
from cortexrun_audio_a1.ripples import probe_ripples


def probe(
    subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
) -> dict[str, Probed]:
    """Record from every layer. A run's fields are its filters, and a network's are estimated."""
    electrode = listener(subject)
    curves, transfers = tones.probe_tones(electrode), probe_ripples(electrode)
    maps = chords.correlate(electrode, seed) if isinstance(electrode, NetworkListener) else {}
    frame_s = electrode.cochlea.frame_s if isinstance(electrode, RunListener) else chords.STEP_S
    geometry = {"centres_hz": electrode.centres_hz.tolist(), "frame_s": frame_s}
    found = {}
    for layer in subject.layers:
        if isinstance(subject, RunSubject):
            values, absent = subject.model.filters.reshape(-1, *subject.model.shape), {}
            mapping = Measurement(notes=["The fields are the run's own filters."])
        else:
            mapped = correlated(maps[layer])
            values, absent, mapping = mapped.fields, mapped.absent, mapped.measurement()
        alone = replace(subject, layers=(layer,))
        fields = Fields(values, geometry, seed, cells=cells, absent=absent, subject=alone)
        parts = [mapping, *(analysis.measure(fields) for analysis in analyses)]
        parts += [tones.measure(curves[layer], electrode.centres_hz)]
        parts += [probing.score(transfers[layer], fields)]
        moved = np.isfinite(parts[-2].units["tone_best_frequency_hz"])
        found[layer] = Probed(fields, parts, moved | transfers[layer].gain.any(axis=(1, 2)))
    return found
