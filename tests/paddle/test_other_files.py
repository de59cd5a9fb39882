"""What Paddle's lesser op files write, and getting past the ops that still do not load."""

import pytest

import gradsmith as gs
from support.tensors import leaf

GOOD = "- {op: good, args: (Tensor x), invoke: x * 2}\n"


def test_their_spellings_load():
    ops = gs.define_ops("""
        - op : send
          args : (Tensor x, int peer = 0)
          output :
          kernel : {func : send}
        - op : lower
          args : (Tensor x)
          output : Tensor(out@StringTensor)
          kernel : {func : "numpy:negative"}
        - op : swap_
          args : (Tensor a, Tensor c)
          output : Tensor(b), Tensor(d)
          kernel : {func : swap}
          inplace : (a -> b, c -> d)
    """)
    sent, a, c = [], gs.tensor(1.0), gs.tensor(2.0)
    ops.bind_kernel("send", lambda x, peer: sent.append((x.tolist(), peer)))
    ops.bind_kernel("swap", lambda a, c: (c, a))
    assert ops.send(leaf([1.0]), 3) is None and sent == [([1.0], 3)]
    assert ops.lower(1.0).item() == -1
    ops.swap_(a, c)
    assert (a.item(), c.item()) == (2, 1)


def test_only_a_kernel_may_have_no_output():
    with pytest.raises(gs.DefinitionError, match="only an op with a `kernel`"):
        gs.define_ops("- op: f\n  args: (Tensor x)\n  output:\n  formula: x")


@pytest.mark.parametrize(
    "faulty",
    [
        "- {op: bad, args: (Tensor x), args: (Tensor y), unknown: 1}",
        "- {op: bad, backward: bad_grad}\n- {backward_op: bad_grad, args: (Tensr x), a: 1, a: 2}",
        "- {op: bad}\n- {backward_op: b1, forward: bad (, backward: b2}\n- {backward_op: b2}",
    ],
)
def test_skip_gets_past_any_fault_of_an_op_and_its_backward_entries(faulty, recwarn):
    assert gs.define_ops(GOOD + faulty, skip=["bad"]).good(1.0).item() == 2
    assert not recwarn.list


def test_skip_does_not_swallow_an_op_that_lost_its_dash():
    with pytest.raises(gs.DefinitionError, match="starts with a dash"):
        gs.define_ops(GOOD + "- op: bad\n  op: wanted\n", skip=["bad"])
