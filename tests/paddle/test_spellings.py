"""The ways of writing that Paddle's files use, on small definitions that need no outside data."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradsmith as gs

DEFAULTS = [
    ("float", "1.0f/3", 1 / 3),
    ("float", "1e-5f", 1e-5),
    ("float", "-.5f", -0.5),
    ("double", "1e-5", 1e-5),
    ("float", "2", 2.0),
    ("int64_t", "0L", 0),
    ("int64_t", "-1L", -1),
    ("int", "(2 << 12) - 1", 8191),
    ("int64_t", "INT64_MAX", 2**63 - 1),
    ("bool", "true", True),
    ("bool", "false", False),
    ("int[]", "{1, 1}", (1, 1)),
    ("int64_t[]", "{}", ()),
    ("IntArray", "{-1}", (-1,)),
    ("float[]", "{0.5f, 2}", (0.5, 2.0)),
    ("bool[]", "{true, false}", (True, False)),
    ("str[]", '{"a", "b,c"}', ("a", "b,c")),
    ("str", '"1.0f, {x}"', "1.0f, {x}"),
    ("str", '""', ""),
    ("Scalar", "1.0f", 1.0),
    ("Scalar(int)", "3", 3),
    ("Scalar(int64_t)", "-1", -1),
    ("Scalar[]", "{1, 2.5}", (1, 2.5)),
    ("DataType", "DataType::FLOAT16", np.dtype("float16")),
    ("DataType", "DataType::UNDEFINED", None),
    ("Place", "CPUPlace()", "cpu"),
    ("Place", "{}", "cpu"),
]


@pytest.mark.parametrize(("kind", "spelling", "expected"), DEFAULTS)
def test_a_default_reaches_the_kernel(kind, spelling, expected):
    ops = gs.define_ops(f"""
        - op : probe
          args : (Tensor x, {kind} value={spelling}, int after = 5)
          output : Tensor
          kernel :
            func : probe
    """)
    seen = []
    ops.bind_kernel("probe", lambda x, *attributes: seen.extend(attributes) or x)
    ops.probe(1.0)
    assert seen == [expected, 5]
    assert type(seen[0]) is type(expected)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
        - op : shrink
          args : (Tensor x, Scalar(float) lambda = 0.5f)
          output : Tensor
          infer_meta :
            func : SomeMeta
            param : [x]
          kernel :
            func : shrink {dense -> dense},
                   shrink_sparse {selected_rows -> selected_rows}
            data_type : x
            backend : x
          data_transform :
            skip_transform : x
          interfaces : some::Interface
          traits : some::Trait
          inplace : (x -> out)
          backward : shrink_grad

        - backward_op : shrink_grad
          forward : shrink (Tensor input, Scalar lambda = 9) -> Tensor(result)
          args : (Tensor result_grad, Scalar lambda = 7, int extra = -1)
          output : Tensor(input_grad)
          composite : shrink_grad(result_grad, lambda, extra, input_grad)
          inplace : (result_grad -> input_grad)

        - op : pieces
          args : (Tensor x, int count)
          output : Tensor[](out){count < 0 ? x.dims()[0]:count}, Tensor (total)
          kernel :
            func : pieces

        - op : widen
          args : (Tensor x)
          output : Tensor(out)
          invoke : widen_impl(x)
          backward : widen_grad

        - backward_op : widen_grad
          forward : widen (Tensor x) -> Tensor(out)
          args : (Tensor x, Tensor out_grad)
          output : Tensor(x_grad)
          invoke : widen_grad_impl(out_grad, x, x_grad)

        - op : like
          args : (Tensor x, Tensor model)
          output : Tensor(out)
          invoke : astype (shrink(x, 2.0f), model.dtype())

        - op : fill
          args : (IntArray shape, Scalar value)
          output : Tensor(out)
          kernel :
            func : numpy:full

        - op : fill_
          args : (Tensor target, IntArray shape, Scalar value)
          output : Tensor(out)
          kernel :
            func : numpy:full
            param : [shape, value]
          inplace : (target -> out)
    """)


def test_lambda_gets_an_underscore_and_the_first_kernel_of_a_list_binds(ops):
    ops.bind_kernel("shrink", np.multiply)
    assert list(inspect.signature(ops.shrink).parameters) == ["x", "lambda_"]
    assert ops.shrink(3.0, lambda_=2).item() == 6
    with pytest.raises(ValueError, match="shrink_sparse"):
        ops.bind_kernel("shrink_sparse", np.multiply)


def test_a_composite_entry_is_a_kernel_that_gets_the_forward_calls_attributes(ops):
    ops.bind_kernel("shrink", np.multiply)
    x, seed = gs.tensor([1.0, 2.0], requires_grad=True), gs.tensor([1.0, 10.0])
    with pytest.raises(gs.UnboundKernelError, match="'shrink_grad'"):
        ops.shrink(x).backward(seed)
    seen = []
    ops.bind_kernel("shrink_grad", lambda g, *rest: seen.extend(rest) or g * rest[0])
    ops.shrink(x).backward(seed)
    assert seen == [0.5, -1]
    assert_array_equal(x.grad, [0.5, 5])
    # On a backward entry, `inplace` is only a hint.
    assert_array_equal(seed, [1, 10])
    assert not hasattr(ops, "shrink_grad_")


def test_a_lists_size_hint_is_left_to_the_kernel(ops):
    ops.bind_kernel("pieces", lambda x, count: (np.split(x, count), x.sum()))
    parts, total = ops.pieces(np.arange(4.0), 2)
    assert [part.tolist() for part in parts] == [[0, 1], [2, 3]]
    assert total.item() == 6


def test_an_impl_call_is_a_kernel_that_is_not_given_its_own_output(ops):
    ops.bind_kernel("widen_impl", np.square)
    ops.bind_kernel("widen_grad_impl", lambda g, x: 2 * g * x)
    x = gs.tensor(3.0, requires_grad=True)
    ops.widen(x).backward(gs.tensor(5.0))
    assert x.grad.item() == 30


def test_invoke_reads_suffixed_numbers_and_the_dtype_call(ops):
    ops.bind_kernel("shrink", np.multiply)
    assert_array_equal(ops.like([1.5], np.float32(0)).numpy(), np.float32([3]), strict=True)


def test_an_op_that_ends_in_an_underscore_is_its_own_inplace_form(ops):
    target = ops.fill([2], 1.0)
    assert ops.fill_(target, [2], 3.0) is target
    assert_array_equal(target, [3, 3])
    assert not hasattr(ops, "fill__")


def test_two_ops_whose_nodes_would_share_a_name_are_refused():
    with pytest.raises(gs.DefinitionError, match="GradNodeTwinMid"):
        gs.define_ops("""
            - {op: twin, args: (Tensor x), formula: x * x}
            - {op: twin_, args: (Tensor x), formula: x * x}
        """)


def test_an_unused_backward_entry_is_a_warning():
    with pytest.warns(UserWarning, match=r"<text>:3:16: warning: .*stray_grad"):
        ops = gs.define_ops("""
            - {op: kept, args: (Tensor x), invoke: x + 1}
            - backward_op: stray_grad
              forward: stray (Tensor x) -> Tensor(out)
              args: (Tensor out_grad)
              output: Tensor(x_grad)
              invoke: out_grad
        """)
    assert not hasattr(ops.ops, "stray_grad")
    assert ops.kept(1.0).item() == 2


def test_skip_gets_past_an_op_whose_backward_is_missing():
    text = """
        - {op: kept, args: (Tensor x), invoke: x + 1}
        - {op: broken, args: (Tensor x), invoke: x + 2, backward: broken_grad}
    """
    with pytest.raises(gs.DefinitionError, match="--skip broken"):
        gs.define_ops(text)
    ops = gs.define_ops(text, skip=["broken"])
    assert hasattr(ops, "kept")
    assert not hasattr(ops, "broken")
