"""Names that C, libm, Python or the generated code use are free for authors too."""

import builtins
import keyword
import re

import numpy as np
import pytest

import gradsmith as gs
from support.definitions import entry, sources
from support.tensors import leaf

C_NAMES = (
    "NULL errno I complex y0 j1 gamma isnan NAN M_PI FLT_MAX free size_t sizes tensors gs_call"
)
C_KEYWORDS = "int double restrict linux bool true T _Bool math_errhandling"
SCRIPTS = ["größe", "\u03b1", "\u00b5", "длина", "长度", "मान"]
LONG_NAME = "длина" * 20
SYNTAX = {"if", "else", "and", "or", "not", "is", "None"}


def with_backward(op, tensors, numbers, body):
    """A product of tensors[0] and the numbers, whose backward entry sees every name."""
    args = ", ".join([*(f"Tensor {n}" for n in tensors), *(f"float {n}" for n in numbers)])
    return (
        f"- op: {op}\n  args: ({args})\n  output: Tensor(OUT)\n  {body}\n  backward: {op}_back\n"
        f"  inplace: ({tensors[0]} -> OUT)\n"
        f"- backward_op: {op}_back\n  forward: {op} ({args}) -> Tensor(OUT)\n"
        f"  args: ({args}, Tensor OUT_grad)\n  output: Tensor({tensors[0]}_grad)\n"
        f"  invoke: OUT_grad * ({' + '.join(map(written, [*tensors[1:], *numbers]))})\n"
    )


def written(name):
    return f"{name}_" if name in SYNTAX else name


def own_names():
    """Every name in the Python that is generated for a few kinds of op."""
    sample = entry("x * sum(x * y)") + with_backward("g", ["x"], ["y"], "kernel: {func: g}")
    sample += entry("h = h * y + x\nout = h", name="h") + "  carry: {h: 0}"
    code = "".join(text for name, text in sources(sample).items() if name.endswith(".py"))
    return set(re.findall(r"(?<![.\w])[^\W\d]\w*", re.sub(r'#.*|""".*"""', "", code)))


def python_names():
    names = {*own_names(), *keyword.kwlist, *keyword.softkwlist, *SCRIPTS, "__x", "lambda"}
    names |= {name for name in dir(builtins) if name.islower()}
    return sorted(n for n in names if not n.endswith("__") and not n.startswith(("OUT", "X")))


def in_groups(names, size):
    return [names[start : start + size] for start in range(0, len(names), size)]


@pytest.mark.parametrize("kind", ["Tensor", "float"])
def test_argument_names_in_compositions_and_backward_entries(kind):
    groups = in_groups(python_names(), 60)
    text = ""
    for k, names in enumerate(groups):
        body = f"invoke: X * ({' + '.join(map(written, names))})"
        sides = (["X", *names], []) if kind == "Tensor" else (["X"], names)
        text += with_backward(f"op{k}", *sides, body)
    ops = gs.define_ops(text)
    for k, names in enumerate(groups):
        values = [float(n) for n in range(len(names))]
        for function in getattr(ops, f"op{k}"), getattr(ops, f"op{k}_"):
            x = leaf(2)
            out = function(x * 1, *values)
            assert (out.item(), gs.grad(out, x)[0].item()) == (2 * sum(values), sum(values))


def test_op_names():
    reserved = re.compile(r"__|(_rt|_std|_ops|_nodes|_kernels|_math|ops|nodes|kernels)$")
    taken = {"bind_kernel", "Tensor", "TensorLike", "torch", "jax"}
    names = [n for n in python_names() if not reserved.match(n) and n not in taken]
    names = [n for n in names if n[0] != "_" and n != "\u00b5"]
    ops = gs.define_ops("".join(entry("x * y", "invoke", name=f"'{name}'") for name in names))
    for name in names:
        assert getattr(ops, f"{name}_" if keyword.iskeyword(name) else name)(2, 3).item() == 6


C_ALL = [*C_NAMES.split(), *C_KEYWORDS.split(), *SCRIPTS]
VARIABLES = [
    *("lambda", "in", "self", "grads", "wanted", "domain", "_rt", "V", "M", "row", "count"),
    *("gs_end", "x_grad", "x_in", "out_to", "results", "steps", "step", "shares", *C_ALL),
]


@pytest.fixture(scope="module")
def compiled():
    in_c = [f"{name}_" if name in C_KEYWORDS.split() else name for name in C_ALL]
    total = " + ".join(f"{k} * {name}" for k, name in enumerate(in_c))
    numbers = ", ".join(f"float {name}" for name in C_ALL)
    text = entry(f"out[0] = x[0] + {total};", "c", f"Tensor x, {numbers}", LONG_NAME)
    text += "  layout: () -> ()\n"
    chain = "".join(f"{name} = out * x\nout = {name} + {name}\n" for name in VARIABLES)
    text += entry(f"out = x\n{chain}", args="Tensor x", name="main")
    text += entry(
        "lambda = lambda * self + steps\nout = lambda", args="Tensor steps, Tensor self", name="exp"
    )
    return gs.define_ops(f"{text}  carry: {{lambda: 0}}\n")


def test_names_in_a_c_body(compiled):
    values = range(len(C_ALL))
    assert getattr(compiled, LONG_NAME)(0.5, *values).item() == 0.5 + sum(k * k for k in values)


@pytest.mark.parametrize("create_graph", [False, True])
def test_names_of_variables_and_states(compiled, create_graph):
    x, n = leaf(0.5), len(VARIABLES)  # the formula is 2**n * x**(n + 1)
    assert gs.grad(compiled.main(x), x, create_graph=create_graph)[0].item() == n + 1
    steps = leaf([1, 1, 1])
    (gradient,) = gs.grad(compiled.exp(steps, 2.0)[-1], steps, create_graph=create_graph)
    np.testing.assert_array_equal(gradient.numpy(), [4, 2, 1])


def test_a_keyword_may_name_an_argument_of_a_call_and_stay_in_a_string():
    ops = gs.define_ops("""
        - op: inner
          args: (Tensor x, str in)
          invoke: x * (2 if in == "in\u00a0" else 3)
        - op: outer
          args: (Tensor x, str mode)
          invoke: inner(x, in=mode)
    """)
    assert [ops.outer(1, mode).item() for mode in ("in\u00a0", "in ")] == [2, 3]
