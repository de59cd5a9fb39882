"""Products large enough to be cut into tiles and shared among threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import gradsmith as gs

random = np.random.default_rng(0)


def whole_numbers(*shape):
    """Their products are exact, in whatever order they are summed."""
    return random.integers(-4, 5, shape).astype(np.float32)


SQUARE = whole_numbers(301, 301)
CASES = {
    "tall": (whole_numbers(2051, 67), whole_numbers(67, 53)),
    "wide": (whole_numbers(53, 67), whole_numbers(67, 2051)),
    "with its own transpose": (SQUARE, SQUARE.T),
    "reversed and skipping": (SQUARE[::-1], whole_numbers(301, 602)[:, ::2]),
    "stacks that broadcast": (whole_numbers(3, 1, 70, 90), whole_numbers(5, 90, 110)),
    "a matrix and a stack": (whole_numbers(130, 90), whole_numbers(2, 110, 90).mT),
    "a repeated row": (np.broadcast_to(SQUARE[0], (301, 301)), SQUARE),
}


@pytest.mark.parametrize(("x", "y"), CASES.values(), ids=CASES)
def test_every_tile_is_right(x, y):
    expected = np.einsum("...ij,...jk->...ik", x.astype(int), y.astype(int))
    assert_allclose(gs.matmul(x, y).numpy(), expected, rtol=0)


def test_the_bits_do_not_depend_on_the_threads(threads):
    x, y = random.normal(size=(2, 333, 333))
    results = set()
    for count in 1, 2, 3:
        threads(count)
        results.add(gs.matmul(x, y).numpy().tobytes())
    assert len(results) == 1


def test_numpys_own_threads_are_left_as_they_were():
    before = threadpool_info()
    gs.matmul(SQUARE, SQUARE)
    assert threadpool_info() == before
