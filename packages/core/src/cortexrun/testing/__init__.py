"""A conformance kit for plugin authors.

@pytest.mark.parametrize("component", components("my_package"))
def test_conformance(component):
    check(component)

For its fixtures, put `pytest_plugins = ["cortexrun.testing.fixtures"]` in your top conftest.py.
"""

from cortexrun.testing.conformance import NotRunWarning, check, components
from cortexrun.testing.pretend_device import DeviceFault, pretend_gpu

__all__ = ["DeviceFault", "NotRunWarning", "check", "components", "pretend_gpu"]
