"""A toy sense, so that core is tested with no real one installed."""

import pytest

from cortexrun import registry
from cortexrun.support.user_code import load_from_file


@pytest.fixture
def toy(monkeypatch, request):
    """Install the toy plugin alone beside core's own."""
    plugin = load_from_file(f"{request.path.with_name('toy_plugin.py')}:plugin", "test")
    only = registry.Registry()
    only.add("core", lambda: __import__("cortexrun.plugin").plugin)
    only.add("toy", lambda: plugin)
    assert not only.failures
    monkeypatch.setattr(registry, "installed", lambda: only)
    return plugin
