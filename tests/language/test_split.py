import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradsmith as gs

DEFINITION = """
- op: marks
  args: (Tensor x)
  output: Tensor(out), Tensor<int64>(begins)
  layout: (n, width) -> (n), (n)
  split: n
  c: |
    for (int64_t i = n_begin; i < n_end; i++) {
        for (int64_t j = 0; j < width; j++) out[i] += x[i * width + j];
        begins[i] = n_begin;
    }
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITION)


@pytest.mark.parametrize(
    ("shape", "is_cut"),
    [
        ((0, 4), False),
        ((5, 4), False),
        ((1001, 99), True),
        ((3, 1001, 99), True),
        ((20, 999, 9), False),
    ],
)
def test_the_parts_cover_the_range_once_whatever_the_threads(ops, threads, shape, is_cut):
    x = np.random.default_rng(0).integers(9, size=shape).astype(float)
    cuts = []
    for count in 1, 3:
        threads(count)
        out, begins = ops.marks(x)
        assert_array_equal(out.numpy(), x.sum(-1))
        cuts.append(begins.tolist())
    assert cuts[0] == cuts[1]
    assert begins.numpy().any() == is_cut


def test_the_letter_must_be_in_the_layout():
    with pytest.raises(gs.DefinitionError, match="'m' is not a letter of the layout"):
        gs.define_ops(DEFINITION.replace("split: n", "split: m"))
