"""Lateral connections learned without labels, after Hu and Mihalas, for any torch network."""

from typing import TYPE_CHECKING

from cortexrun.toolkit import on_first_use

if TYPE_CHECKING:
    from cortexrun_vision_cnnex.attach import add_laterals
    from cortexrun_vision_cnnex.laterals import WithLaterals, load_laterals
    from cortexrun_vision_cnnex.network import PaperCNN
    from cortexrun_vision_cnnex.noise import corrupt
    from cortexrun_vision_cnnex.tuning import fine_tune

__all__ = ["PaperCNN", "WithLaterals", "add_laterals", "corrupt", "fine_tune", "load_laterals"]
__getattr__ = on_first_use(
    __name__,
    PaperCNN="network",
    WithLaterals="laterals",
    add_laterals="attach",
    corrupt="noise",
    fine_tune="tuning",
    load_laterals="laterals",
)
