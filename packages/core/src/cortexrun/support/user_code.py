"""Objects from users' own Python files, named as `my_file.py:Name`."""

import os
import sys
import types
from pathlib import Path
from traceback import extract_tb
from typing import Any

from cortexrun.errors import InputError

_modules: dict[tuple[Path, bytes], types.ModuleType] = {}


def file_of(spec: str) -> Path | None:
    """Return the file of `my_file.py:Name`, or None for a plain name."""
    file, colon, _ = spec.rpartition(":")
    return Path(os.path.expanduser(file)) if colon else None  # noqa: PTH111


def names_code(setting: object) -> bool:
    """Say whether a setting's value is of the form `my_file.py:Name`, or a list with such a one."""
    if isinstance(setting, list | tuple):
        return any(map(names_code, setting))
    return isinstance(setting, str) and (file_of(setting) or Path()).suffix == ".py"


def load_from_file(spec: str, flag: str) -> Any:
    """Run the file, once for each content that it has, and return the named object."""
    path, name = file_of(spec), spec.rpartition(":")[2]
    if path is None or path.suffix != ".py" or not path.is_file():
        raise InputError(f"{flag} {spec}: there is no such Python file. Give my_file.py:Name.")
    key = (path.resolve(), path.read_bytes())
    if key not in _modules:
        module = types.ModuleType(f"_cortexrun_outside_{len(_modules)}")
        module.__file__, sys.modules[module.__name__] = str(key[0]), module
        if str(key[0].parent) not in sys.path:
            sys.path.append(str(key[0].parent))  # it may import the modules beside it
        try:
            exec(compile(key[1], path, "exec"), vars(module))  # never from stale bytecode
        except (Exception, SystemExit) as error:
            lines = [x.lineno for x in extract_tb(error.__traceback__) if x.filename == str(path)]
            where = f" at line {lines[-1]}" if lines else ""
            raise InputError(f"{flag} {spec}: running {path} raised {error!r}{where}.") from error
        _modules[key] = module
    contents = vars(_modules[key])
    if name not in contents:
        found = ", ".join(key for key in contents if not key.startswith("_"))
        raise InputError(f"{flag} {spec}: {path} defines no {name}, only {found or 'nothing'}.")
    return contents[name]
