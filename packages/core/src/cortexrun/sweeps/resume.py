"""The folder of a resumable command, which belongs to one request."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cortexrun.errors import InputError
from cortexrun.interfaces.records import versions
from cortexrun.results import Result
from cortexrun.storage import folders
from cortexrun.sweeps.trials import locked

REQUEST = "request.json"


@contextmanager
def workplace(folder: Path, request: dict[str, Any], *, overwrite: bool) -> Iterator[None]:
    """Hold a folder that is new, or that was begun with the same request."""
    record, text = folder / REQUEST, json.dumps(request, indent=1, sort_keys=True)
    visible = folder.is_dir() and any(not x.name.startswith(".") for x in folder.iterdir())
    if visible and not record.is_file():
        raise InputError(f"--out {folder} holds other files. Give a new or empty folder.")
    with locked(folder):
        if changed := [] if overwrite else _changes(record, json.loads(text)):
            raise InputError(
                f"--out {folder} was begun with other {', '.join(changed)}, and is left as it is. "
                "Give a new folder, or --overwrite to replace its summary; its models are kept, "
                "and reused if unchanged."
            )
        folders.write_whole(record, text)
        yield


def write_resumable(command: Any, work: Callable[[dict[str, float]], Result]) -> Result:
    """Do a command's work in its `folder()`, and save the result there with its settings.

    The command has the settings `out` and `overwrite`. `work` fills in the stages' seconds.
    """
    settings = command.model_dump(mode="json", exclude={"out", "overwrite"})
    seconds: dict[str, float] = {}
    with workplace(command.folder(), settings, overwrite=command.overwrite):
        result = work(seconds)
        result.settings, result.versions, result.seconds = settings, versions(), seconds
        folders.save_into(result, command.folder())
    return result


def _changes(record: Path, request: dict[str, Any]) -> list[str]:
    try:
        old = dict(json.loads(record.read_bytes())) if record.exists() else request
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{record} is damaged: {error}. Add --overwrite; the finished models are reused."
        ) from error
    return [name for name in old | request if old.get(name) != request.get(name)]
