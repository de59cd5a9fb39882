import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs


def table(height=4, width=2):
    return gs.tensor(np.arange(1.0, height * width + 1).reshape(height, width), requires_grad=True)


def test_the_padding_row_gets_no_gradient():
    weight = table(4, 1)
    gs.embedding([0, 2, 2], weight, padding_idx=0, sparse=True).sum().backward()
    assert weight.grad.rows.tolist() == [2, 2]
    assert weight.grad.to_dense().numpy().ravel().tolist() == [0, 0, 2, 0]


def test_an_id_out_of_range_is_named():
    with pytest.raises(IndexError, match="id 4 is out of range for height 4"):
        gs.embedding([0, 4], table(), sparse=True)


USES = {
    "sparse": (lambda w: gs.embedding([[3, 1], [1, 1]], w, sparse=True), [0, 3, 0, 1]),
    "dense": (lambda w: gs.embedding([0, 1], w), [1, 1, 0, 0]),
    "whole": (lambda w: w * 2, [2, 2, 2, 2]),
    "through an op": (lambda w: gs.embedding([2], w * 3, sparse=True), [0, 0, 3, 0]),
}


@pytest.mark.parametrize("in_one_pass", [True, False])
@pytest.mark.parametrize("names", list(itertools.product(USES, repeat=2)), ids=" + ".join)
def test_every_mix_accumulates(names, in_one_pass):
    weight = table()
    losses = [USES[name][0](weight).sum() for name in names]
    for loss in [sum(losses)] if in_one_pass else losses:
        loss.backward()
    stays_sparse = set(names) == {"sparse"}
    assert isinstance(weight.grad, gs.SelectedRows) == stays_sparse
    dense = weight.grad.to_dense() if stays_sparse else weight.grad
    assert dense[:, 0].tolist() == np.add(*(USES[name][1] for name in names)).tolist()


def test_the_gradient_is_the_leafs_own():
    weight, ids, seed = table(), gs.tensor([1, 2]), gs.ones((2, 2))
    gs.embedding(ids, weight, sparse=True).backward(seed)
    ids[0], seed[0] = 3, 9
    assert weight.grad.rows.tolist() == [1, 2]
    assert weight.grad.value.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("densify", [False, True])
def test_a_hook_sees_the_summed_rows_and_may_replace_them(densify):
    weight, seen = table(), []

    def hook(grad):
        seen.append(sorted(grad.rows.tolist()))
        return (grad * 2).to_dense() if densify else grad * 2

    weight.register_hook(hook)
    sum(gs.embedding([row], weight, sparse=True).sum() for row in (3, 0)).backward()
    assert seen == [[0, 3]]
    assert (weight.grad if densify else weight.grad.to_dense())[:, 0].tolist() == [2, 0, 0, 2]


def test_grad_and_higher_orders():
    weight = table()
    (grad,) = gs.grad(gs.embedding([1], weight, sparse=True).sum(), weight)
    assert grad.rows.tolist() == [1]
    assert weight.grad is None

    def cubes(w):
        return (gs.embedding([1, 1, 0], w, sparse=True) ** 3).sum()

    assert gs.gradgradcheck(cubes, weight)
    assert_allclose(np.diag(gs.hessian(cubes)(np.ones((2, 1))).reshape(2, 2)), [6, 12])


def test_detect_anomaly_looks_at_the_values():
    out = gs.embedding([1], table(), sparse=True)
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match="GradNodeEmbeddingMid made NaN"):
        out.backward(np.full((1, 2), np.nan))


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
    - op: bag
      args: (Tensor<int64> ids, Tensor weight, Tensor scale)
      invoke: sum(weight[ids], 0) * scale
      backward: bag_grad

    - backward_op: bag_grad
      forward: bag (Tensor ids, Tensor weight, Tensor scale) -> Tensor(out)
      args: (Tensor ids, Tensor weight, Tensor scale, Tensor out_grad)
      output: Tensor(weight_grad), Tensor(scale_grad)
      selected_rows: (ids -> weight_grad)
      invoke: |
        weight_grad = broadcast_to(out_grad * scale, ids.shape + out_grad.shape)
        scale_grad = out_grad * sum(weight[ids], 0)

    - op: row
      args: (Tensor x, int claimed = 0, bool sparse = true)
      invoke: x[0]
      backward: row_grad

    - backward_op: row_grad
      forward: row (Tensor x, int claimed, bool sparse) -> Tensor(out)
      args: (Tensor out_grad, int claimed)
      output: Tensor<int64>(rows), Tensor(x_grad)
      selected_rows: (rows -> x_grad)
      layout: (width) -> (1), (1, width)
      c: |
        rows[0] = claimed;
        for (int64_t j = 0; j < width; j++) x_grad[j] = out_grad[j];
    """)


def test_a_users_op_takes_its_rows_from_an_argument(ops):
    weight, scale = table(), gs.tensor(2.0, requires_grad=True)
    ops.bag([3, 0, 3], weight, scale).sum().backward()
    assert weight.grad.rows.tolist() == [3, 0, 3]
    assert weight.grad.to_dense()[:, 0].tolist() == [2, 0, 0, 4]
    assert scale.grad.item() == 33
    assert gs.gradgradcheck(lambda w, s: ops.bag([3, 0, 3], w, s), (weight, scale))


@pytest.mark.parametrize("sparse", [True, False])
def test_a_users_op_computes_its_rows_and_follows_its_flag(ops, sparse):
    x = table()
    ops.row(x, sparse=sparse).sum().backward()
    assert isinstance(x.grad, gs.SelectedRows) == sparse
    assert (x.grad.to_dense() if sparse else x.grad)[:, 0].tolist() == [1, 0, 0, 0]


def test_a_users_rows_are_checked(ops):
    x = table()
    with pytest.raises(IndexError, match="row_grad: row 7 is out of range for height 4"):
        ops.row(x, claimed=7).sum().backward()
    assert x.grad is None
