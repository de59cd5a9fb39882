"""TensorArray and LoDTensor."""

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


def test_each_slot_has_its_own_gradient():
    replaced, a, b = leaf([9.0]), leaf([1.0]), leaf([2.0, 3.0])
    array = gs.TensorArray([replaced]).write(gs.tensor(1), b).write(0, a)
    assert len(array) == 2 and array.concat().tolist() == [1, 2, 3]
    ((array.concat() * [1, 2, 3]).sum() + 10 * array.read(-1)[0]).backward()
    assert (replaced.grad, a.grad.tolist(), b.grad.tolist()) == (None, [1], [12, 3])


def test_stack():
    array = gs.TensorArray([[1, 2], [3, 4]])
    assert array.stack().tolist() == [x.tolist() for x in array] == [[1, 2], [3, 4]]
    assert array.stack(1).tolist() == [[1, 3], [2, 4]]
    assert repr(array) == "TensorArray(length=2, dtype=int64)"


def test_a_slot_does_not_follow_edits():
    x = gs.ones(1)
    array = gs.TensorArray([x])
    for tensor in (x, array.read(0), array.stack(), array.concat()):
        tensor.add_(1)
    assert array.read(0).item() == 1


@pytest.mark.parametrize("every", [None, 1, 3])
def test_a_loop_reads_what_earlier_steps_wrote(every):
    a, b = leaf(1.0), leaf(1.0)
    (terms,) = gs.while_loop(
        lambda terms: len(terms) < 7,
        lambda terms: terms.write(len(terms), terms.read(-1) + terms.read(-2)),
        [gs.TensorArray([a, b])],
        every,
    )
    assert terms.stack().tolist() == [1, 1, 2, 3, 5, 8, 13]
    assert [grad.item() for grad in gs.grad(terms.read(6), [a, b])] == [5, 8]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda array: array.read(1), IndexError, "slot 1 is out of range for length 1"),
        (lambda array: array.read(-2), IndexError, "slot -2"),
        (lambda array: array.write(2, 0.0), IndexError, "slot 2"),
        (lambda array: array.read(0.5), TypeError, "must be an integer"),
        (lambda array: array.write(1, gs.tensor(1)), TypeError, "holds float64, not int64"),
        (lambda array: gs.TensorArray().stack(), ValueError, "empty"),
    ],
)
def test_tensor_array_errors(call, error, message):
    array = gs.TensorArray([1.0])
    with pytest.raises(error, match=message):
        call(array)
    assert array.stack().tolist() == [1]


def test_sequences_are_packed_and_padded_with_their_gradients():
    a, b = leaf([[1.0], [2.0]], "float32"), leaf([[3.0], [4.0], [5.0]], "float32")
    packed = gs.LoDTensor.from_sequences([a, [], b])
    assert (packed.lod, packed.lengths, len(packed)) == ([[0, 2, 2, 5]], [2, 0, 3], 3)
    assert repr(packed) == "LoDTensor(shape=(5, 1), dtype=float32, lod=[[0, 2, 2, 5]])"
    padded, lengths = packed.to_padded(-1)
    assert padded[..., 0].tolist() == [[1, 2, -1], [-1, -1, -1], [3, 4, 5]]
    assert padded.dtype == np.float32 and lengths.tolist() == [2, 0, 3]
    padded.backward(np.arange(9.0).reshape(3, 3, 1))
    assert (a.grad.tolist(), b.grad.tolist()) == ([[0], [1]], [[6], [7], [8]])


def test_the_last_level_cuts_the_rows():
    data = np.arange(4)
    packed = gs.LoDTensor(data, [[0, 2, 3], [0, 1, 3, 4]])
    data[:] = 9
    assert packed.to_padded()[0].tolist() == [[0, 0], [1, 2], [3, 0]]


@pytest.mark.parametrize(("lod", "shape"), [([[0]], (0, 0, 2)), ([[0, 0]], (1, 0, 2))])
def test_no_rows(lod, shape):
    assert gs.LoDTensor(np.zeros((0, 2)), lod).to_padded()[0].shape == shape


@pytest.mark.parametrize(
    "lod", [[], [0, 2, 5], 5, [[2, 3]], [[0, 2, 4]], [[0, 3, 2, 5]], [[]], [[0, 3], [0, 2, 5]]]
)
def test_bad_offsets(lod):
    with pytest.raises(ValueError, match=r"LoDTensor: .*offsets"):
        gs.LoDTensor(np.zeros(5), lod)


def test_a_number_takes_the_dtype_of_the_array():
    array = gs.TensorArray([gs.ones((), gs.float32), 0.5, 2])
    assert array.stack().dtype == gs.float32 and array.stack().tolist() == [1, 0.5, 2]


@pytest.mark.parametrize("value", [-0.5, float("nan")])
def test_integers_refuse_padding_that_they_cannot_hold(value):
    with pytest.raises(ValueError, match="int64 cannot hold"):
        gs.LoDTensor([1, 2, 3], [[0, 1, 3]]).to_padded(value)
