from importlib import import_module
from pathlib import Path

import pytest

from cortexrun import registry
from cortexrun.support.user_code import load_from_file

TOY = Path(__file__).with_name("toy_plugin.py")


@pytest.fixture
def toy(monkeypatch):
    """Install the toy as the only sense, and return the path of its file."""
    only = registry.Registry()
    only.add("core", lambda: import_module("cortexrun.plugin"))
    only.add("plasticity", lambda: import_module("cortexrun_plasticity.plugin"))
    only.add("toy", load_from_file(f"{TOY}:Plugin", "test"))
    assert not only.failures
    monkeypatch.setattr(registry, "installed", lambda: only)
    return TOY


@pytest.fixture
def stripes(toy):
    """Return the --rearing of a user's own class, which crowds the toy's input at one angle."""
    return f"{toy}:Stripes"
