"""How an op's arguments and outputs are declared and checked in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..definitions.invoke import accepts_omission
from ..definitions.spec import DTYPES, FLOAT_DTYPES, NO_DEFAULT, Kind, OpSpec, Value
from .text import python_literal, python_tuple, targets

_ANNOTATIONS = {
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.FLOAT: "float",
    Kind.SCALAR: "_rt.Scalar",
    Kind.STR: "str",
    Kind.DTYPE: "DTypeLike",
    Kind.PLACE: "str",
    Kind.INDEX: "Any",
}
_NAMED_DTYPE_SETS = {
    FLOAT_DTYPES: "_rt.FLOATS",
    DTYPES[:4]: "_rt.NUMBERS",
    DTYPES: "_rt.ALL_DTYPES",
}


def annotation(value: Value, *, converted: bool) -> str:
    """The type that a caller may pass, or with `converted` the one that the body then has."""
    if value.is_tensor and converted:
        text = "list[Tensor]" if value.is_list else "Tensor"
    elif value.is_tensor:
        text = "Sequence[TensorLike]" if value.is_list else "TensorLike"
    else:
        is_number = value.kind is Kind.SCALAR and (converted or value.is_list)
        text = "float" if is_number else _ANNOTATIONS[value.kind]
        text = f"{text} | Sequence[{text}]" if value.is_list else text
    return f"{text} | None" if value.optional else text


def parameters(spec: OpSpec, names: Mapping[str, str], edited: Sequence[str] = ()) -> list[str]:
    declared, seen_default = [], False
    for index, arg in enumerate(spec.args):
        text = f"{names[arg.name]}: {annotation(arg, converted=arg.name in edited)}"
        if accepts_omission(spec.args, index) or (seen_default and arg.optional):
            seen_default = True
            text += f" = {python_literal(None if arg.default is NO_DEFAULT else arg.default)}"
        elif seen_default:
            text += " = _rt.REQUIRED"
        declared.append(text)
    return declared


def return_annotation(outputs: Sequence[Value]) -> str:
    types = [annotation(output, converted=True) for output in outputs]
    if not types:
        return "None"
    return types[0] if len(types) == 1 else f"tuple[{', '.join(types)}]"


def dtype_constant(dtype: str) -> str:
    return f"_rt.{dtype.upper()}"


def marked(text: str, value: Value) -> str:
    """As the runtime reads it: with [] for a list, and then ? if it is optional."""
    return f"{text}{'[]' if value.is_list else ''}{'?' if value.optional else ''}"


def conversions(
    op: str,
    args: Sequence[Value],
    dtypes: tuple[str, ...] | None,
    names: Mapping[str, str],
    compares: bool = False,
    promote: str = "promote",
) -> list[str]:
    """Statements after which each argument is a Tensor, or an attribute of its declared type."""
    label = python_literal(op)
    together = [a for a in args if a.is_tensor and a.dtype is None and (dtypes or not a.is_list)]
    statements = []
    if together:
        described = python_literal(tuple(marked(arg.name, arg) for arg in together))
        variables = [names[arg.name] for arg in together]
        if compares:
            pair = ", ".join(variables)
            statements.append(f"{pair} = _rt.comparable({label}, {described}, {pair})")
        head = f"as_tensors({label}, {described}"
        if dtypes:
            allowed = _NAMED_DTYPE_SETS.get(dtypes) or python_tuple(map(dtype_constant, dtypes))
            function = "promote_with_lists" if any(arg.is_list for arg in together) else promote
            head = f"{function}({label}, {described}, {allowed}"
        statements.append(
            f"{targets(variables, unpack=True)} = _rt.{head}, {', '.join(variables)})"
        )
    for arg in args:
        if arg not in together:
            name = names[arg.name]
            function, *extra = _converter(arg)
            call = f"_rt.{function}({', '.join([label, python_literal(arg.name), name, *extra])})"
            guard = f"if {name} is not None:\n    " if arg.optional else ""
            statements.append(f"{guard}{name} = {call}")
    return statements


def _converter(arg: Value) -> list[str]:
    if arg.dtype:
        return ["as_fixed_list" if arg.is_list else "as_fixed", dtype_constant(arg.dtype)]
    if arg.is_tensor:
        return ["as_tensor_list"]
    one = f"as_{arg.kind.name.lower()}"
    if not arg.is_list:
        return [one]
    return ["as_ints"] if arg.kind is Kind.INT else ["as_list", f"_rt.{one}"]
