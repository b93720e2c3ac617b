"""Commands that keep their work in their folder, and go on from it when they are repeated."""

from __future__ import annotations

import json
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Experiment
from cortexrun.results import Result, save_into
from cortexrun.storage.atomic import locked, write_whole
from cortexrun.storage.format import REQUEST


class Resumable(Experiment):
    """A command of many models, each stored in its folder as soon as it ends."""

    @abstractmethod
    def work(self, folder: Path) -> Result:
        """Do whatever the folder does not hold yet, and sum it all up."""

    def default_folder(self) -> Path:
        return Path("runs", self.name)

    def run(self) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return self.work(Path(folder))

    def run_into(self, folder: Path, *, overwrite: bool) -> Result:
        with workplace(folder, self.settings(), overwrite=overwrite):
            result = self.stamped(self.work(folder))
            save_into(result, folder)
        return result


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
        write_whole(record, text)
        yield


def _changes(record: Path, request: dict[str, Any]) -> list[str]:
    try:
        old = dict(json.loads(record.read_bytes())) if record.exists() else request
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{record} is damaged: {error}. Add --overwrite; the finished models are reused."
        ) from error
    return [name for name in old | request if old.get(name) != request.get(name)]
