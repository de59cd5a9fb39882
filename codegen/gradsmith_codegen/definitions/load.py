"""Reads each entry of a definition file into an OpSpec."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import yaml

from ..diagnostics import Report, did_you_mean, error_at
from . import signature
from .c_bodies import read_c_body
from .combinations import check_combinations
from .hints import read_hints
from .skipping import skipped_entries
from .source import Excerpt, Source, Text
from .spec import (
    DTYPES,
    FLOAT_DTYPES,
    REQUIRES_GRAD,
    Body,
    FormulaBody,
    Hints,
    IndexedBody,
    InvokeBody,
    KernelBody,
    Kind,
    OpSpec,
    Value,
)
from .suggestions import suggest_dtype
from .typography import first_lookalike

_Result = TypeVar("_Result")
_Other = TypeVar("_Other")

_BODY_KEYS = ("formula", "invoke", "c", "kernel")
_KEYS = (
    *("op", "backward_op", "doc", "args", "output", "dtypes", *_BODY_KEYS, "layout", "grad"),
    *("backward", "forward", "optional", "intermediate", "no_need_buffer", "inplace", "view"),
    *("carry", "split", "updates", "selected_rows", "picked_by", "require", "surrogate", "verify"),
    *("pad", "extent", "orders"),
)
# Paddle's keys that mean nothing here.
UNUSED_KEYS = (
    *("infer_meta", "interfaces", "traits", "data_transform", "composite", "spmd_rule"),
    *("support_dygraph_mode", "support_tensor", "python_api"),
)
_OTHER_KEYS = {"name": "op", "description": "doc", "inputs": "args", "returns": "output"}
_KERNEL_KEYS = ("func", "param")
_UNUSED_KERNEL_KEYS = ("data_type", "backend", "layout", "force_backend")
_FUNCTION = re.compile(r"\s*([\w.]+(?::[\w.]+)?)\s*(?:[{,].*)?", re.DOTALL)


def load_specs(
    sources: Iterable[Source], report: Report, skip: Collection[str] = ()
) -> tuple[list[OpSpec], set[str]]:
    """The entries that could be read, and the names of those left out as faulty or skipped."""
    entries: list[tuple[Source, yaml.Node]] = []
    for source in sources:
        with report.catching():
            entries += [(source, node) for node in _entry_nodes(source)]
    skipped = skipped_entries([node for _, node in entries], skip)
    specs, left_out = [], set(skipped.values())
    for source, node in entries:
        if node not in skipped:
            with report.catching():
                entry = _Entry(source, node, report)
                if spec := entry.read():
                    specs.append(spec)
                else:
                    left_out.add(entry.name)
    return specs, left_out


def _entry_nodes(source: Source) -> list[yaml.Node]:
    nodes = []
    for document in source.documents():
        if isinstance(document, yaml.SequenceNode):
            nodes += [node for node in document.value if node.value != ""]  # not a bare dash
        elif document.value:
            hint = "Start each entry with '- op: name'."
            raise source.misshapen(document, "a definition file must be a list", hint)
    return nodes


class _Entry:
    def __init__(self, source: Source, node: yaml.Node, report: Report) -> None:
        self._source, self._report = source, report
        self._errors_before = len(report.errors)
        self._fields = source.mapping(node, "an entry")
        self._check_keys(self._fields, (*_KEYS, *UNUSED_KEYS))
        heads = [key for key in ("op", "backward_op") if key in self._fields]
        if len(heads) != 1:
            raise error_at(source.place_of(node), "an entry needs one of `op` and `backward_op`")
        self._is_backward = heads == ["backward_op"]
        self._name_text = self._text(heads[0])
        self.name = signature.whole_name(self._name_text)

    def _check_keys(self, fields: dict[str, tuple[Text, yaml.Node]], known: Sequence[str]) -> None:
        for name, (key, _) in fields.items():
            if name not in known:
                hint = did_you_mean(_OTHER_KEYS.get(name, name), known)
                at, *problem = first_lookalike(name) or (0, f"unknown key {name!r}", hint)
                self._report.error(key.place_of(at), *problem)

    def _node(self, key: str) -> yaml.Node:
        if key not in self._fields:
            raise self._name_text.error(0, f"{self.name} has no `{key}`")
        return self._fields[key][1]

    def _text(self, key: str) -> Text:
        return self._source.text(self._node(key), f"`{key}`")

    def _texts(self, key: str, what: str) -> Iterator[tuple[Text, Text]]:
        """The keys and values of a mapping of texts, which may be absent."""
        entries = self._source.mapping(self._node(key), f"`{key}`") if key in self._fields else {}
        return ((name, self._source.text(node, what)) for name, node in entries.values())

    def _filled(self, key: str) -> Text:
        text = self._text(key)
        if not text.value.strip():
            raise self._fields[key][0].error(0, f"`{key}` is empty")
        return text

    def _try(self, read: Callable[[], _Result], otherwise: _Other) -> _Result | _Other:
        with self._report.catching():
            return read()
        return otherwise

    def _optional(
        self, key: str, read: Callable[[str], _Result], absent: _Other
    ) -> _Result | _Other:
        return self._try(lambda: read(key), absent) if key in self._fields else absent

    def _is_sound(self) -> bool:
        return len(self._report.errors) == self._errors_before

    def read(self) -> OpSpec | None:
        before = len(self._report.errors)
        args = self._try(lambda: signature.parse_args(self._text("args")), ())
        outputs = self._try(self._outputs, ())
        dtypes = self._optional("dtypes", self._dtypes, None)
        if len(self._report.errors) > before:
            return None
        tensors = [arg for arg in args if arg.is_tensor]
        optional = self._names("optional", [*args, *outputs], "an argument or an output")
        inplace = self._pairs("inplace", tensors, outputs)
        args, outputs = _with_optional(args, optional), _with_optional(outputs, optional)
        body = self._try(lambda: self._body(args, outputs), None)
        if body is None:
            return None
        spec = OpSpec(
            name=self.name,
            name_text=self._name_text,
            is_backward=self._is_backward,
            doc=self._optional("doc", lambda key: self._text(key).value.strip(), ""),
            args=args,
            outputs=outputs,
            dtypes=dtypes,
            body=body,
            backward=self._optional("backward", self._filled, None),
            forward=self._try(lambda: signature.parse_forward(self._text("forward")), None)
            if self._is_backward
            else None,
            intermediate=self._names("intermediate", outputs, "an output"),
            no_need_buffer=self._names("no_need_buffer", tensors, "a tensor argument"),
            # On a backward entry, Paddle means only that memory may be reused.
            inplace=() if self._is_backward else inplace,
            view=self._pairs("view", tensors, outputs),
            updates=self._pairs("updates", tensors, outputs),
            selected_rows=self._pairs("selected_rows", [*tensors, *outputs], outputs),
            picked_by=self._optional("picked_by", lambda key: self._filled(key).name, None),
            surrogate=self._surrogate(tensors),
            hints=self._optional(
                "verify", lambda key: read_hints(self._source, self._node(key), args), Hints()
            ),
            requirements=self._optional("require", self._requirements, ()),
        )
        keys = {name: key for name, (key, _) in self._fields.items()}
        check_combinations(spec, keys, self._report)
        # An unknown key spoils nothing else, so the rest of the entry can still be checked.
        return spec if len(self._report.errors) == before else None

    def _outputs(self) -> tuple[Value, ...]:
        if "output" in self._fields or self._is_backward:
            return signature.parse_outputs(self._text("output"))
        return (Value("out", Kind.TENSOR, self._name_text, 0),)

    def _words(self, node: yaml.Node, key: str) -> list[signature.Word]:
        """The names in a YAML list, or in one line with commas."""
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        texts = [self._source.text(item, f"each of `{key}`") for item in nodes]
        return [word for text in texts for word in signature.parse_names(text)]

    def _dtypes(self, key: str) -> tuple[str, ...]:
        words = self._words(self._node(key), key)
        for name, text, at in words:
            if name not in DTYPES:
                raise text.error(at, f"unknown dtype {name!r}", suggest_dtype(name))
            if name not in FLOAT_DTYPES and {"formula", "layout"} <= self._fields.keys():
                message = "with a layout, a formula's T is float32 or float64"
                raise text.error(at, message, "Declare a tensor of integers as Tensor<int64>.")
        if not words:
            raise self._fields[key][0].error(0, "`dtypes` lists nothing")
        return tuple(dtype for dtype in DTYPES if any(dtype == word[0] for word in words))

    def _names(self, key: str, among: Sequence[Value], what: str) -> frozenset[str]:
        words = self._optional(key, lambda key: self._words(self._node(key), key), ())
        return frozenset(self._known(word, among, what) for word in words)

    def _known(self, word: signature.Word, among: Sequence[Value], what: str) -> str:
        name, text, at = word
        known = [value.name for value in among]
        if name not in known:
            message = f"{name!r} is not {what} of {self.name}"
            self._report.error(text.place_of(at), message, did_you_mean(name, known))
        return name

    def _pairs(
        self, key: str, tensors: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[tuple[str, str], ...]:
        def read(key: str) -> tuple[tuple[str, str], ...]:
            text, pairs = self._text(key), []
            for source, output in signature.parse_pairs(text):
                name = self._known(source, tensors, "a tensor argument")
                pairs.append((name, self._known(output, outputs, "an output")))
            repeats_input = key in ("inplace", "updates") and len(dict(pairs)) < len(pairs)
            if repeats_input or len({output for _, output in pairs}) < len(pairs):
                raise text.error(0, f"`{key}` names a tensor twice")
            return tuple(pairs)

        return self._optional(key, read, ())

    def _surrogate(self, tensors: Sequence[Value]) -> frozenset[str]:
        node = self._fields["surrogate"][1] if "surrogate" in self._fields else None
        if isinstance(node, yaml.ScalarNode) and node.value.lower() in ("true", "false"):
            return frozenset(tensor.name for tensor in tensors if node.value.lower() == "true")
        return self._names("surrogate", tensors, "a tensor argument")

    def _requirements(self, key: str) -> tuple[tuple[str, Text], ...]:
        if not isinstance(self._node(key), yaml.ScalarNode):
            return tuple((message.value, test) for message, test in self._texts(key, "a condition"))
        block, requirements = self._filled(key), []
        for line in re.finditer(r"(?m)^[ \t]*+(?!#)(\S.*)", block.value):
            message, colon, _ = line[1].partition(": ")
            if not colon:
                raise block.error(line.start(1), "each line of `require` is `message: condition`")
            test = Excerpt.of(block, line.start(1) + len(message + colon), line.end())
            requirements.append((message.strip(), test))
        return tuple(requirements)

    def _body(self, args: Sequence[Value], outputs: Sequence[Value]) -> Body | None:
        keys = [key for key in self._fields if key in _BODY_KEYS]
        if len(keys) > 1:
            message = f"{self.name} has both `{keys[0]}` and `{keys[1]}`; an op has one body"
            raise self._fields[keys[1]][0].error(0, message)
        if not keys and "composite" in self._fields:
            return KernelBody(self.name, tuple(arg.name for arg in args))
        if not keys:
            if self._is_sound():  # else the unknown key is likely the body, misspelt
                message = f"{self.name} needs a body: `formula`, `invoke`, `c` or `kernel`"
                raise self._name_text.error(0, message)
            return None
        if keys == ["kernel"]:
            return self._kernel(args)
        text = self._filled(keys[0])
        if keys == ["c"]:
            split = self._text("split") if "split" in self._fields else None
            return read_c_body(self.name, text, self._text("layout"), split, args, outputs)
        if keys == ["invoke"]:
            return InvokeBody(text)
        body = self._formula(text)
        return self._indexed(body, args, outputs) if "layout" in self._fields else body

    def _formula(self, text: Text) -> FormulaBody:
        grads = []
        for name, gradient in self._texts("grad", "a gradient"):
            if not gradient.value.strip():
                raise name.error(0, f"{name.value!r} has no gradient after it")
            grads.append((name, gradient))
        carry = tuple(self._texts("carry", "a start"))
        if "carry" in self._fields and not carry:
            raise self._fields["carry"][0].error(0, "`carry` names no state")
        return FormulaBody(text, tuple(grads), carry)

    def _indexed(
        self, body: FormulaBody, args: Sequence[Value], outputs: Sequence[Value]
    ) -> IndexedBody:
        count = sum(arg.is_tensor for arg in args)
        layout = signature.parse_layout(self._text("layout"), count, len(outputs), self.name)
        pads, extents = (
            self._source.mapping(self._node(key), f"`{key}`") if key in self._fields else {}
            for key in ("pad", "extent")
        )
        orders = self._text("orders") if "orders" in self._fields else None
        if orders and orders.name not in ("1", "2"):
            hint = "Higher derivatives work too, through the portable form."
            raise orders.error(0, "`orders` is 1 or 2", hint)
        return IndexedBody(
            **vars(body),
            layout=layout,
            pads=tuple((name, self._pad(node)) for name, node in pads.values()),
            extents=tuple((name, self._lengths(node)) for name, node in extents.values()),
            orders=int(orders.name) if orders else 2 if body.carry else 1,
        )

    def _lengths(self, node: yaml.Node) -> tuple[Text, ...]:
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return tuple(self._source.text(item, "each length of `extent`") for item in items)

    def _pad(self, node: yaml.Node) -> Text | tuple[Text, ...]:
        if isinstance(node, yaml.SequenceNode):
            return tuple(self._source.text(item, "each item of `pad`") for item in node.value)
        return self._source.text(node, "a value of `pad`")

    def _kernel(self, args: Sequence[Value]) -> KernelBody:
        key, node = self._fields["kernel"]
        if isinstance(node, yaml.ScalarNode):
            message, hint = "`kernel` must be a mapping", "Write it as {func: name}."
            raise self._source.misshapen(node, message, hint)
        fields = self._source.mapping(node, "`kernel`")
        self._check_keys(fields, (*_KERNEL_KEYS, *_UNUSED_KERNEL_KEYS))
        if "func" not in fields:
            raise key.error(0, "`kernel` needs a `func`")
        text = self._source.text(fields["func"][1], "`func`")
        # Of Paddle's dispatch lists, `adam {dense -> dense}, ...`, the first name binds.
        function = _FUNCTION.fullmatch(text.value)
        if not function:
            raise text.error(0, "`func` must be a name, or module:name")
        if "param" not in fields:
            return KernelBody(function[1], tuple(a.name for a in args if a.name != REQUIRES_GRAD))
        words = self._words(fields["param"][1], "param")
        return KernelBody(function[1], tuple(self._known(w, args, "an argument") for w in words))


def _with_optional(values: Sequence[Value], optional: Collection[str]) -> tuple[Value, ...]:
    return tuple(replace(v, optional=True) if v.name in optional else v for v in values)
