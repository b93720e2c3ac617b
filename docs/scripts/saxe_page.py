"""Write the folder of `cortex-run reproduce saxe2011` as the lower part of docs/saxe2011.md.

python docs/scripts/saxe_page.py REPORT_FOLDER
"""

import shutil
import sys
from pathlib import Path

from common import save_png, table

import cortexrun
from cortexrun.reports import display

PAGE, FIGURES = Path("docs/saxe2011.md"), Path("docs/figures/saxe2011")
MARK = "<!-- docs/scripts/saxe_page.py writes all that follows. -->"


def table_lines(shown):
    return [f"### {shown.title}", table(*display.table_grid(shown.rows)), shown.caption]


def figure_lines(result, figure):
    save_png(result, figure, FIGURES / f"{figure.name}.png")
    title = figure.title.partition(": ")[2]
    return [f"![{title}](figures/saxe2011/{figure.name}.png)", f"**{title}.** {figure.caption}"]


def main(folder):
    result = cortexrun.load(folder)
    shutil.rmtree(FIGURES, ignore_errors=True)
    FIGURES.mkdir()
    blocks = ["## Verdicts", "\n".join(f"- {text}" for text in [*result.notes, *result.warnings])]
    for section in dict.fromkeys(x.section for x in result.tables.values()):
        blocks.append(f"## {section}")
        for shown in result.tables.values():
            blocks += table_lines(shown) if shown.section == section and shown.title else []
        for figure in result.figures:
            blocks += figure_lines(result, figure) if figure.section == section else []
    PAGE.write_text("\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *blocks]) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
