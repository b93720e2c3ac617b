"""Redraw the figures of docs/audio-a1.md and the README.

python docs/scripts/a1_results.py NATURAL SPEECH WORK_FOLDER
"""

import sys
from pathlib import Path

from common import runs, save

if __name__ == "__main__":
    (result,) = runs("audio-a1", Path(sys.argv[3]), [100], data=sys.argv[1:3], probe=False)
    save(result, "a1-fields")
    save(result, "a1-modulation")
