"""The figures' typeface: matplotlib's DejaVu Sans, made quick to embed."""

import atexit
import io
import shutil
import tempfile
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools.ttLib import TTFont
from matplotlib.font_manager import fontManager

_FAMILY = "CortexRunSans"
_NAME_RECORDS = (1, 4, 6, 16)  # family, full, PostScript and typographic names


def family() -> str:
    """Return the name of a copy without the tables that shape complex scripts.

    Every PDF embeds a subset of its font, and subsetting those tables takes longer than drawing.
    """
    path = _folder() / "DejaVuSans.ttf"
    if not path.exists():  # a notebook may outlive its temporary files
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(_slimmed(Path(mpl.get_data_path(), "fonts/ttf", path.name)))
        fontManager.addfont(path)
    return _FAMILY


@cache
def _folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="cortexrun-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _slimmed(original: Path) -> bytes:
    with TTFont(original, recalcTimestamp=False) as font:
        for table in ("GDEF", "GPOS", "GSUB", "MATH"):
            del font[table]
        for record in font["name"].names:
            if record.nameID in _NAME_RECORDS:
                record.string = _FAMILY
        font.save(file := io.BytesIO())
    return file.getvalue()
