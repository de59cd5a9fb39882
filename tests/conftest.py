"""Settings for the whole suite."""

import os
import shutil
import tempfile
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

# Set before anything imports gradsmith, so that tests never write to the user's own cache.
# Name a folder in GRADSMITH_CACHE to keep compiled kernels from one run to the next.
_OWN_CACHE = None
if not os.environ.get("GRADSMITH_CACHE"):
    _OWN_CACHE = os.environ["GRADSMITH_CACHE"] = tempfile.mkdtemp(prefix="gradsmith-tests-")

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=("emulated-cuda", "cuda"),
        help="run the CUDA kernels of the ops that tests define, in place of their C kernels",
    )


@pytest.fixture(scope="session", autouse=True)
def _on_device(pytestconfig):
    if not (name := pytestconfig.getoption("device")):
        yield
        return
    from support import on_device

    with mock.patch("gradsmith.defined.define", on_device.substituting(name)):
        on_device.check_substitution()
        yield


def pytest_unconfigure():
    if _OWN_CACHE:
        shutil.rmtree(_OWN_CACHE, ignore_errors=True)


@pytest.fixture
def threads():
    """Lets a test set the number of threads, and sets it back."""
    import gradsmith as gs

    before = gs.get_num_threads()
    yield gs.set_num_threads
    gs.set_num_threads(before)
