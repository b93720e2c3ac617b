"""Primary somatosensory cortex: receptive fields learned from grasps."""

from typing import TYPE_CHECKING

from cortexrun.toolkit import on_first_use

if TYPE_CHECKING:
    from cortexrun_touch_s1.hand import hand_layout
    from cortexrun_touch_s1.simulate import simulate_grasps

__all__ = ["hand_layout", "simulate_grasps"]
__getattr__ = on_first_use(__name__, hand_layout="hand", simulate_grasps="simulate")
