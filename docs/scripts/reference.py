"""The manual's reference, made from the installed code when Sphinx builds it."""

import importlib
import inspect
import re

from pydantic import BaseModel

from cortexrun import InputError, registry, testing, toolkit
from cortexrun.cli import arguments as installed
from cortexrun.cli import flags
from cortexrun.components import flag
from cortexrun.learners.adapters import find_learner
from cortexrun.senses.sense import senses

# The modules of core that plugins and pipelines import, beside the packages themselves.
MODULES = {
    "cortexrun.sklearn": ["Cortex"],
    "cortexrun.figures": ["Figure", "Plot", "Series", "Heatmap", "Mosaic"],
    "cortexrun.stats": ["Histogram", "bootstrap", "score_histograms", "plot_histogram"],
    "cortexrun.files": ["user_path", "find_files", "file_corpus", "download"],
    "cortexrun.arrays": ["read_array"],
    "cortexrun.hardware": ["device", "describe", "full_precision"],
    "cortexrun.testing": testing.__all__,
    "cortexrun.toolkit": toolkit.__all__,
}


def api():
    """Return autodoc's directives for every package's public names."""
    packages = [name.replace("-", "_") for name in registry.installed().versions]
    public = {name: importlib.import_module(name).__all__ for name in packages}
    lines = []
    for module, names in sorted((public | MODULES).items()):
        lines += [f"## {module}", "```{eval-rst}"]
        found = {name: getattr(importlib.import_module(module), name) for name in names}
        for name, thing in sorted(found.items(), key=lambda x: inspect.isclass(x[1])):
            if inspect.isclass(thing):
                lines += [f".. autoclass:: {module}.{name}{_signature(thing)}", "   :members:"]
                lines += ["   :exclude-members: model_config, model_post_init", ""]
            elif inspect.ismodule(thing):
                lines += [f".. automodule:: {thing.__name__}", "   :members:", ""]
            elif inspect.isfunction(thing):
                lines += [f".. autofunction:: {module}.{name}", ""]
        lines.append("```")
    return "\n".join(lines)


def _signature(kind):
    """Spell a pydantic class's fields. Its own signature is cluttered with validators."""
    if not issubclass(kind, BaseModel):
        return ""
    fields = [
        name if info.is_required() else f"{name}={info.get_default(call_default_factory=True)!r}"
        for name, info in kind.model_fields.items()
    ]
    return f"({', '.join(['*'] * bool(fields) + fields)})"


def commands():
    """Return a table of flags for each command and each learner."""
    lines = []
    for name, summary in installed.summaries().items():
        lines += [f"## {name}", _text(summary)]
        if name == "list":
            continue
        kinds, positional = installed.flag_owners(name, {}), registry.experiment(name).positional
        own = flags.fields(kinds)
        if name in senses():  # its learner's flags are listed once, below
            learner = find_learner(own["algo"].default).model_fields.keys() - {"units"}
            own = {key: info for key, info in own.items() if key not in learner}
        lines.append(_table(own, positional))
        for selector, value in _variants(name):
            try:
                kind = installed.flag_owners(name, {selector: value})[0]
            except InputError:  # the command does not take this sense
                continue
            sense = getattr(kind, "sense_kind", None)  # a rearing takes all the flags of its sense
            more, known = kind.model_fields, own | (sense.model_fields if sense else {})
            lines += [f"With `{value}`:", _table({k: x for k, x in more.items() if k not in known})]
    lines.append("## Learners' flags\n\nA sense's preset may change these defaults.")
    for name, learner in registry.learners().items():
        lines += [f"### {name}", _text(learner.summary()), _table(learner.model_fields)]
    return "\n\n".join(lines)


def _variants(command):
    """Yield the values of a command's required selectors, each of which brings its own flags."""
    kind = registry.experiment(command)
    for selector in kind.selectors:
        info = kind.model_fields.get(selector)
        if info and info.is_required():
            values = senses() if selector == "sense" else info.examples or ()
            yield from ((selector, value) for value in values)


def _table(fields, positional=()):
    rows = ["| Flag | Meaning | Default |", "|---|---|---|"]
    for name, info in fields.items():
        usage = f"{flag(name)} {flags.options(info).get('metavar', '')}".replace("|", r"\|").strip()
        default = f"`{flags.default(info)}`" if flags.default(info) else ""
        shown = name.upper() if name in positional else usage
        rows.append(f"| `{shown}` | {_text(info.description)} | {default} |")
    return "\n".join(rows)


def _text(plain):
    """Keep plain text from being read as Markdown, and show the flags in it as code."""
    parts = re.split(r"(`[^`]*`|--[a-z][\w-]*)", plain)
    parts[::2] = [re.sub(r"([*_<\[|])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = [f"`{part.strip('`')}`".replace("|", r"\|") for part in parts[1::2]]
    return "".join(parts)
