import numpy as np
import pytest

import gradsmith as gs

DEFINITION = """
- op: bump
  args: (Tensor x, Tensor by)
  layout: (n), (m) -> (n)
  updates: (x -> out)
  inplace: (x -> out)
  c: for (int64_t i = 0; i < m && i < n; i++) out[i] += by[m - 1 - i];
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITION)


def test_the_output_starts_as_a_broadcast_copy(ops):
    x = gs.tensor([1.0, 2.0, 3.0])
    assert ops.bump(x, [[10.0], [20.0]]).tolist() == [[11, 2, 3], [21, 2, 3]]
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("step", [1, -1])
def test_in_place_gives_the_same_even_when_the_other_input_overlaps(ops, step):
    x = gs.tensor(np.array([1.0, 2.0, 3.0])[::step])[::step]
    assert ops.bump_(x, [10.0]) is x
    assert x.tolist() == [11, 2, 3]
    assert ops.bump_(x, x).tolist() == [14, 4, 14]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("-> (n)", "-> (m)", "an input of its axes"), ("out[i] +=", "out[i] = x[i] +", "C: .*'x'")],
)
def test_faults_are_reported(old, new, words):
    with pytest.raises(gs.DefinitionError, match=words):
        gs.define_ops(DEFINITION.replace(old, new))
