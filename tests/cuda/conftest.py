import pytest

from support.on_device import device_named


@pytest.fixture(scope="session")
def device_name(pytestconfig):
    return pytestconfig.getoption("device") or "emulated-cuda"


@pytest.fixture(scope="session")
def device(device_name):
    return device_named(device_name)
