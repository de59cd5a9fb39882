"""Products large enough to be cut into tiles and shared among threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import gradsmith as gs
from support.processes import run_python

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


def test_blas_is_looked_for_at_the_first_large_product():
    script = """
        import sys
        import gradsmith as gs

        for side in 8, 200:
            gs.ones((side, side)) @ gs.ones((side, side))
            print("threadpoolctl" in sys.modules)
    """
    assert run_python(script).split() == ["False", "True"]


def test_it_is_numpys_openblas_that_is_held_to_one_thread():
    """SciPy loads another. A signal handler looks at both from inside a product."""
    if not any(library["internal_api"] == "openblas" for library in threadpool_info()):
        pytest.skip("any other BLAS keeps its own threading")
    script = """
        import signal
        import numpy, threadpoolctl

        (numpys,) = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        import scipy.linalg
        import gradsmith as gs

        def look(*_):
            print(numpys.num_threads)
            raise TimeoutError

        gs.ones((99, 99)) @ gs.ones((99, 99))
        gs.set_num_threads(1)
        numpys.set_num_threads(2)
        stack = gs.broadcast_to(gs.zeros((8, 2**19)), (300, 1, 8, 2**19))
        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            stack @ stack[:, 0].mT
        except TimeoutError:
            print(numpys.num_threads)
    """
    assert run_python(script).split() == ["1", "2"]
