"""A Python kernel can change neither its inputs nor the results that it has returned."""

import weakref

import numpy as np
import pytest

import gradsmith as gs

BUFFER = np.zeros(1)
PAIR = (BUFFER, np.zeros(1))


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
    - {op: plain, args: (Tensor x), kernel: {func: f}, inplace: (x -> out)}
    - {op: viewing, args: (Tensor x), kernel: {func: f}, view: (x -> out)}
    - {op: of_list, args: "(Tensor[] x)", kernel: {func: f}}
    - {op: to_list, args: (Tensor x), output: "Tensor[](out)", kernel: {func: f}}
    - {op: to_pair, args: (Tensor x), output: "Tensor(a), Tensor(b)", kernel: {func: f}}
    - {op: second, args: "(Tensor x, Tensor y)", kernel: {func: f}, view: (x -> out)}
    - {op: imported, args: "(Tensor x, Tensor y)", kernel: {func: "numpy:exp"}}
    """)


def add_at(a):
    np.add.at(a, [0], 1)
    return a


def unlock_and_edit(a):
    a.setflags(write=True)
    a += 1
    return a


@pytest.mark.parametrize(
    "edit", [lambda a: np.exp(a, out=a), lambda a: a[::-1].sort(), unlock_and_edit, add_at]
)
@pytest.mark.parametrize("op", ["plain", "plain_", "viewing", "of_list"])
def test_a_kernel_that_edits_an_input_is_refused(ops, op, edit):
    x = gs.tensor([1.0, 2.0])
    ops.bind_kernel("f", lambda a: edit(a[0] if op == "of_list" else a))
    with pytest.raises(ValueError, match="must not change its inputs"):
        getattr(ops, op)([x] if op == "of_list" else x)
    assert x.tolist() == [1, 2]


def test_an_edit_of_a_large_input_is_refused_too(ops):
    x = gs.zeros(1 << 20)
    ops.bind_kernel("f", add_at)
    with pytest.raises(ValueError, match="must not change its inputs"):
        ops.plain(x)
    assert not x.numpy().any()


def test_an_imported_kernel_is_guarded_too(ops):
    with pytest.raises(ValueError, match="must not change its inputs"):
        ops.imported(gs.ones(1), gs.ones(1))


@pytest.mark.parametrize(
    "handle",
    [lambda b: b, lambda b: b[:], lambda b: np.frombuffer(b.data), memoryview, gs.from_dlpack],
)
@pytest.mark.parametrize("op", ["plain", "viewing"])
def test_a_kernel_may_reuse_its_buffer(ops, op, handle):
    ops.bind_kernel("f", lambda a: handle(np.exp(a, out=BUFFER)))
    first, second = getattr(ops, op)([0.0]), getattr(ops, op)([1.0])
    assert (first.item(), second.item()) == (1, np.e)


@pytest.mark.parametrize("op", ["to_list", "to_pair"])
def test_a_kernel_may_reuse_a_tuple_of_buffers(ops, op):
    def fill(a):
        PAIR[0][:], PAIR[1][:] = a, -a
        return PAIR

    ops.bind_kernel("f", fill)
    results = [*getattr(ops, op)([1.0]), *getattr(ops, op)([2.0])]
    assert [y.item() for y in results] == [1, -1, 2, -2]


def test_a_kernel_may_keep_its_buffer_weakly(ops):
    cache = weakref.WeakValueDictionary()
    ops.bind_kernel("f", lambda a: np.exp(a, out=cache.setdefault(0, np.zeros(1))))
    assert [y.item() for y in (ops.plain([0.0]), ops.plain([1.0]))] == [1, np.e]


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y.reshape(1, -1)])
def test_a_fresh_result_is_not_copied(ops, finish):
    addresses = []

    def kernel(a):
        y = np.exp(a)
        addresses.append(y.ctypes.data)
        return finish(y)

    ops.bind_kernel("f", kernel)
    assert [ops.plain([1.0, 2.0]).numpy().ctypes.data] == addresses


def test_a_view_is_one_only_of_its_declared_source(ops):
    x, y = gs.tensor([1.0, 2.0, 3.0]), gs.ones(3)
    ops.bind_kernel("f", lambda a, b: a[:0:-1])
    ops.second(x, y)[0] = 7
    ops.bind_kernel("f", lambda a, b: b[:])
    ops.second(x, y).zero_()
    assert (x.tolist(), y.tolist()) == ([1, 2, 7], [1, 1, 1])


def test_a_view_that_repeats_elements_stays_read_only(ops):
    ops.bind_kernel("f", lambda a: np.lib.stride_tricks.sliding_window_view(a, 2))
    with pytest.raises(ValueError, match="read-only"):
        ops.viewing(gs.ones(3)).add_(1)


def test_the_array_of_a_tensor_cannot_be_made_writeable():
    for array in gs.ones(2).numpy(), np.asarray(gs.ones(2))[1:]:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[-1, -2:]])
def test_an_edit_through_dlpack_after_a_node_wrapped_the_tensor_is_refused(view):
    x = gs.ones((3, 10_000), requires_grad=True)
    y = (x * x).sum()
    exported = np.from_dlpack(view(x.detach()))
    assert (gs.grad(y, x, retain_graph=True)[0] == 2).all()
    exported *= 100
    with pytest.raises(gs.GradError, match=r"changed in place.*DLPack"):
        y.backward()


def test_an_edit_of_a_wrapped_output_through_dlpack_is_refused():
    y = gs.ones((4, 3), requires_grad=True).T.exp()
    with gs.no_grad():
        gs.from_dlpack(y).zero_()
    with pytest.raises(gs.GradError, match="DLPack"):
        y.sum().backward()
