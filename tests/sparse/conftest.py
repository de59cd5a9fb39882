import pytest

import gradsmith as gs


@pytest.fixture
def threads():
    """Lets a test set the number of threads, and sets it back."""
    before = gs.get_num_threads()
    yield gs.set_num_threads
    gs.set_num_threads(before)
