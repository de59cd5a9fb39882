"""`.jax` on a real GPU."""

import jax
import pytest

from gradsmith_bridges.for_jax import gpus
from support import cuda_in_jax as cases
from support.model_cases import PLAIN, operands, package


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_values_and_gradients(name, dtype):
    lowered = jax.jit(getattr(package(cuda=True).jax, name)).lower(*operands())
    assert gpus.TARGET in lowered.as_text()
    cases.check_op(name, dtype)


def test_merge():
    cases.check_merge()
