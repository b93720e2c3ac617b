"""Receptive fields learned from sound, scored against primary auditory cortex."""

from typing import TYPE_CHECKING

from cortexrun.toolkit import on_first_use

if TYPE_CHECKING:
    from cortexrun_audio_a1.filterbank import centre_frequencies
    from cortexrun_audio_a1.front_ends import gammatonegram

__all__ = ["centre_frequencies", "gammatonegram"]
__getattr__ = on_first_use(__name__, centre_frequencies="filterbank", gammatonegram="front_ends")
