"""Lateral connections learned without labels, after Hu and Mihalas, for any torch network."""

from typing import TYPE_CHECKING

from cortexrun.toolkit import on_first_use

if TYPE_CHECKING:
    from cortexrun_vision_cnnex.cnn.network import PaperCNN
    from cortexrun_vision_cnnex.laterals.attach import add_laterals
    from cortexrun_vision_cnnex.laterals.fine_tuning import fine_tune
    from cortexrun_vision_cnnex.laterals.module import WithLaterals, load_laterals
    from cortexrun_vision_cnnex.noise import corrupt

__all__ = ["PaperCNN", "WithLaterals", "add_laterals", "corrupt", "fine_tune", "load_laterals"]
__getattr__ = on_first_use(
    __name__,
    PaperCNN="cnn.network",
    WithLaterals="laterals.module",
    add_laterals="laterals.attach",
    corrupt="noise",
    fine_tune="laterals.fine_tuning",
    load_laterals="laterals.module",
)
