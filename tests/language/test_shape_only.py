"""The values of a `no_need_buffer` tensor are not kept, so reading them is an error."""

import json

import numpy as np
import pytest

import gradsmith as gs
from support.definitions import sources
from support.tensors import leaf

AROUND = """
- {op: slope, args: "(Tensor v, Tensor g)", invoke: "where(v > 0, g, 0.0)"}
- {op: spread, args: "(Tensor v, Tensor g)", invoke: "broadcast_to(g, v.shape)"}
- {op: peek, args: (Tensor v), no_need_buffer: v, layout: () -> (), c: "*out = *v > 0;"}
- {op: opaque, args: (Tensor v), kernel: {func: opaque}}
- {op: f, args: (Tensor x), optional: x, kernel: {func: f}, backward: f_grad}
- backward_op: f_grad
  forward: f (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
"""


def entry(key, body):
    layout = "  layout: (n), (n) -> (n)\n" if key == "c" else ""
    return f"{AROUND}{layout}  {key}: {json.dumps(body)}\n"


@pytest.mark.parametrize(
    ("key", "body"),
    [
        ("invoke", "where(x > 0, out_grad, 0.0)"),
        ("invoke", "positive = greater(x.T, 0)\nx_grad = out_grad * positive.T"),
        ("invoke", "slope(g=out_grad, v=x)"),
        ("invoke", "out_grad * peek(x)"),
        ("invoke", "out_grad * sign(detach(x))"),
        ("invoke", "out_grad * out_grad[x > 0].size"),
        ("invoke", "out_grad * opaque(x).size"),
        ("invoke", "out_grad if x[0] else -out_grad"),
        ("c", "for (int i = 0; i < n; i++) x_grad[i] = x[i] > 0 ? out_grad[i] : 0;"),
        ("c", "*x_grad = *x ? *out_grad : 0;"),
        ("c", "if (!x[0]) return;"),
        ("c", "memcpy(x_grad, x, n * sizeof(T));"),
    ],
)
def test_a_body_that_reads_one_is_refused(key, body):
    with pytest.raises(gs.DefinitionError, match="x is no_need_buffer, but this reads"):
        sources(entry(key, body))


@pytest.mark.parametrize(
    ("key", "body"),
    [
        ("invoke", "reshape(astype(out_grad, x.dtype), x.shape)"),
        ("invoke", "out_grad + zeros_like(x * 2)"),
        ("invoke", "flat = reshape(x, -1)\nx_grad = out_grad / flat[1:].size"),
        ("invoke", "spread(x, out_grad)"),
        ("invoke", "out_grad if x is None else -out_grad"),
        ("c", "/* x[0] */ if (x) *x_grad = *out_grad;"),
        ("c", "if (!x || x == NULL) return;"),
    ],
)
def test_its_shape_and_presence_may_be_read(key, body):
    assert any("ShapeWrapper" in text for text in sources(entry(key, body)).values())


def gradient_by(kernel):
    ops = gs.define_ops(AROUND + "  kernel: {func: f_grad}")
    ops.bind_kernel("f", np.copy)
    ops.bind_kernel("f_grad", kernel)
    x = leaf([1, -1])
    return gs.grad(ops.f(x).sum(), x)[0].tolist()


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, grad: np.where(x > 0, grad, 0),
        lambda x, grad: grad * (np.asarray(x) > 0),
        lambda x, grad: np.nan_to_num(x),
        lambda x, grad: grad * x.argmax(),
        lambda x, grad: grad if x[0] > 0 else -grad,
        lambda x, grad: x,
    ],
)
def test_a_python_kernel_cannot_read_one(kernel):
    with pytest.raises(gs.GradError, match="no_need_buffer"):
        gradient_by(kernel)


def test_a_python_kernel_has_its_shape_and_dtype():
    def kernel(x, grad):
        return np.full_like(x, len(x) + x.size) + np.zeros(np.shape(x), x.dtype) + grad

    assert gradient_by(kernel) == [5, 5]
