"""What the fuzzers feed our parsers, and what must hold. tests/fuzz.py drives it with atheris."""

import json

from gradsmith_codegen.diagnostics import DefinitionError
from support.definitions import sources

_ARGS = "(Tensor x, Tensor y = None, Tensor<bool> m = None, float lambda = 1, int[] axis = None)"
_KERNEL = "  kernel: {func: f}\n"
_BACKWARD = (
    f"  args: (Tensor x)\n{_KERNEL}  backward: g\n- backward_op: g\n  args: (Tensor out_grad)\n"
    f"  output: Tensor(x_grad)\n{_KERNEL}"
)
# For each parser: the definition around its text, and texts that are right.
TARGETS = {
    "args": (
        f"- op: f\n{_KERNEL}  args: §",
        [
            _ARGS,
            "Tensor[] xs, str s = 'a,b', Scalar(int) n = (2 << 12) - 1, IntArray k = {1, 0L}",
            "(DataType d = DataType::FLOAT16, Place p = CPUPlace(), double[] w = [1.0f/3, inf])",
        ],
    ),
    "output": (
        f"- op: f\n  args: (Tensor x)\n{_KERNEL}  output: §",
        ["Tensor(a), Tensor<int64>(b)", "Tensor[](out){x.size()}"],
    ),
    "forward": (f"- op: f\n{_BACKWARD}  forward: §", ["f (Tensor x) -> Tensor(out)"]),
    "layout": (
        "- op: f\n  args: (Tensor x, Tensor y, int k)\n  c: return;\n  layout: §",
        ["(m, n), (n) -> (m)", "(), (3, n) -> (k, 2)"],
    ),
    "formula": (
        f"- op: f\n  args: {_ARGS}\n  formula: §",
        [
            "x + sin(lambda * x) ** 2 / 1.5f",
            "s = rsqrt(mean(x * x) + 1e-6)  # scale\nout = x * s if y is None else max(y) // 2",
            "a, b = x % 3, -x\na += 1\nout = where(0 < a <= b or not x, clip(a, 0, pi), detach(b))",
        ],
    ),
    "indexed": (
        "- op: f\n  args: (Tensor x, Tensor<int64> ids, Tensor b = None, int k = 2)\n"
        "  layout: (N, D), (E), (D) -> (N, D)\n  pad: {x: [edge, 0]}\n  formula: §",
        [
            "out[i, d] = sum(x[i + j - k // 2, d] for j in range(k)) + (0 if b is None else b[d])",
            "a[0, n] = max(x[j, 0] for j in range(E) if ids[j] == n)\na[1, n] = n << 1 ^ N\n"
            "out[i, d] = a[d % 2, i] * x[argsort(x[j, d] for j in range(i + 1))[0], int(x[i, d])]",
        ],
    ),
    "lengths": (
        "- op: f\n  args: (Tensor x, Tensor y, int k)\n  formula: out[i] = x[i, 0] * y\n"
        "  layout: §",
        ["(N, 3), () -> ((N + 2 * k) // 2 - 1)"],
    ),
    "recurrence": (
        "- op: f\n  args: (Tensor x, Tensor s)\n  carry: {h: s}\n  formula: §",
        ["h = maximum(0.5 * h, x) + tanh(x)\nout = h"],
    ),
    "invoke": (
        f"- op: f\n  args: {_ARGS}\n  invoke: §",
        [
            "a, b = exp(x), x.T[0, 1:] @ y\nout = sum(a * b, axis=(0, -1)) if m is None else a",
            "astype(reshape(detach(x), [*x.shape, 1]), 'float32') * lambda",
        ],
    ),
    "file": (
        "§",
        [
            f"- op: f\n{_BACKWARD}  forward: f (Tensor x) -> Tensor(out)\n",
            "- &a\n  op: f\n  doc: 'a'\n  args: Tensor x, int n = 1\n  formula: >\n    x * n\n"
            "  grad:\n    x: out_grad\n  inplace: (x -> out)\n  require: {small: n < 3}\n"
            "  verify: {shapes: {x: [2]}, ranges: {x: [0, 1]}}\n- <<: *a\n  op: g\n",
        ],
    ),
}
TOKENS = [
    *"()[]{}<>,:;=+-*/%^&|!~@#.'\"\\ \t\n\r\0_019ex\u00a0\u2212\u00b5\u00b2\u2028\ufeff\u0663",
    *("->", "**", "<<", "1e999", "0.0", "9" * 30, "None", "True", "nan", "inf", "lambda", "Tensor"),
    *(" if ", " else ", " is ", " not ", " and ", "sum(", "where(", "pow(", "out", "&a ", "*a"),
    *(" for ", " in ", "range(", " for j in range(N)", "[i]", "int(", "sorted(", "argmax(", "=="),
]


def definition(target: str, text: str) -> str:
    around = TARGETS[target][0]
    return text if around == "§" else around.replace("§", json.dumps(text, ensure_ascii=False))


def check(target: str, text: str) -> None:
    """Either a package comes out whose Python compiles, or a DefinitionError that can be shown."""
    try:
        sources(definition(target, text))
    except DefinitionError as error:
        assert str(error).encode().startswith(b"ops.yaml:")
