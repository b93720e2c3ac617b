"""The `cortex-run` command."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Sequence

from cortexrun import registry
from cortexrun.cli.arguments import Output, given_settings, summaries
from cortexrun.errors import InputError
from cortexrun.files import user_path
from cortexrun.interfaces.experiment import build
from cortexrun.reports.display import print_result

_NO_MEMORY = "allocate memory|out of memory|not enough memory"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if "_ARGCOMPLETE" in os.environ:
        from cortexrun.cli.completion import complete

        complete()
    if isinstance(sys.stdout, io.TextIOWrapper):  # for file names that are not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except InputError as error:
        print(f"cortex-run: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        # torch has no class for it on the CPU.
        if isinstance(error, RuntimeError) and not re.search(_NO_MEMORY, str(error)):
            raise
        print(
            "cortex-run: out of memory. Lower --samples, --components or --units.", file=sys.stderr
        )
        return 2
    except KeyboardInterrupt:
        print("cortex-run: interrupted.", file=sys.stderr)
        return 130
    return 0


def _dispatch(arguments: list[str]) -> None:
    command, *rest = arguments or ["--help"]
    if command in ("-h", "--help"):
        print(_usage())
    elif command == "--version":
        print("\n".join(" ".join(pair) for pair in registry.installed().versions.items()))
    elif command == "list":
        print(_listing())
    else:
        settings = given_settings(command, rest)
        output = Output.build({x: settings.pop(x) for x in Output.model_fields if x in settings})
        experiment = build(command, settings)
        out = user_path(output.out or experiment.default_folder())
        result = experiment.perform(out, overwrite=output.overwrite)
        print_result(result)
        print(f"Report: {out / 'report.html'}")


def _lines(texts: dict[str, str]) -> str:
    width = max(map(len, texts), default=0)
    return "\n".join(f"  {name:{width}}  {summary}" for name, summary in texts.items())


def _usage() -> str:
    return (
        "usage: cortex-run COMMAND [FLAGS]\n\n"
        "Learn receptive fields, measure them, and score them against real neurons.\n\n"
        f"{_lines(summaries())}\n\n"
        "`cortex-run COMMAND --help` lists its flags; add --algo NAME for that learner's."
    )


def _listing() -> str:
    return "\n\n".join(
        f"{kind.capitalize()}\n" + _lines({name: cls.summary() for name, cls in classes.items()})
        for kind, classes in registry.installed().components.items()
        if classes
    )
