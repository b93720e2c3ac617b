"""Sphinx's settings. The pages are plain Markdown, in which a few comments are filled in here."""

import re
import sys
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "scripts"))

import reference  # noqa: E402

project = html_title = "cortex-run"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
exclude_patterns = ["whiskers", "scripts"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"  # so that docstrings' backticks mean what they do in Markdown
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"


def readme():
    """Return the README as the front page, its table of pages giving the contents their parts."""
    text = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    for old, new in {"docs/": "", "CHANGELOG.md": "changelog.md", "LICENSE": "../LICENSE"}.items():
        text = text.replace(f"]({old}", f"]({new}")
    for part, links in re.findall(r"^\| (\S+) \|(.*\]\(.*)", text.partition("## Manual")[2], re.M):
        pages = re.findall(r"\]\(([\w-]+)\.md\)", links)
        text += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {part}", *pages, "```\n"])
    return text


def fill_in(app, name, source):
    if name == "index":
        source[0] = readme()
    elif name == "changelog":
        source[0] = (DOCS.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    else:
        mark = r"<!-- generated: (\w+) -->"
        source[0] = re.sub(mark, lambda found: getattr(reference, found[1])(), source[0])


def setup(app):
    app.connect("source-read", fill_in)
