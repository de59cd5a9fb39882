import numpy as np
import pytest

import gradsmith as gs


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
    - op: shrink
      args: (Tensor x, Tensor floor = None, float p = 0.5)
      require:
        p must be a "probability": 0 <= p <= 1
        floor must be a vector: floor is None or floor.ndim == 1
      formula: x * p if floor is None else maximum(x * p, floor)
      inplace: (x -> out)
    """)


def test_a_call_that_meets_the_conditions_runs(ops):
    assert ops.shrink([2.0, 8.0], [3.0, 3.0]).tolist() == [3, 4]


def test_each_condition_has_its_message(ops):
    with pytest.raises(ValueError, match=r'^shrink: p must be a "probability"'):
        ops.shrink([2.0], p=2)
    with pytest.raises(ValueError, match=r"floor must be a vector \(operands: \(1,\), \(1, 1\)\)"):
        ops.shrink([2.0], np.ones((1, 1)))


def test_a_refused_edit_changes_nothing(ops):
    x = gs.tensor([2.0])
    with pytest.raises(ValueError, match="probability"):
        ops.shrink_(x, p=-1)
    assert x.tolist() == [2]


@pytest.mark.parametrize(
    ("condition", "message"), [("q > 0", "unknown name 'q'"), ("exp(x) > 0", "it cannot call")]
)
def test_a_bad_condition_is_located(condition, message):
    text = f"- op: f\n  args: (Tensor x)\n  formula: x\n  require:\n    no: {condition}\n"
    with pytest.raises(gs.DefinitionError, match=f"<text>:5:9: .*{message}"):
        gs.define_ops(text)
