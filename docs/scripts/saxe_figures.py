"""Redraw the figures that docs/saxe2011.md shows, from a folder of `reproduce saxe2011`.

python docs/scripts/saxe_figures.py REPORT_FOLDER
"""

import re
import sys
from pathlib import Path

from common import save

import cortexrun

if __name__ == "__main__":
    result = cortexrun.load(sys.argv[1])
    page = Path("docs/saxe2011.md").read_text(encoding="utf-8")
    for name in re.findall(r"figures/saxe2011/([\w-]+)\.png", page):
        save(result, name, f"saxe2011/{name}")
