"""`doc`, string defaults and messages stay text in Python, in C and in Markdown."""

import inspect
import json
import re

import pytest
from markdown_it import MarkdownIt

import gradsmith as gs
from gradsmith_codegen.emit.reference import render_reference
from gradsmith_codegen.plan import plan_package
from support.definitions import entry

TEXTS = [
    '""" + str(1 / 0) + """',
    "'''\"",
    "ends in a backslash \\",
    "\\N{DASH} \\x \\u12 \\|",
    "*/ 1 /* // ??/",
    "{{ 7 * 7 }} {% raw %} {# {0} %s $x$",
    "a | b <script>c</script> [d](e) ![f](g) &amp; <!-- h",
    "*a* __b__ _c_ ~~d~~ e_f ``` # g",
    "_math.inf, 1.0f, {1}, (a",
    "größe \u2212 \u201c长度\u201d \U0001f600",
    "(a, b) " * 30 + "end",
]
CONTROLS = "a\0b\x1b[0m\rc\x0cd\u2028e\u202ef"


def definitions(texts):
    return json.dumps(
        [
            {
                "op": f"f{k}",
                "doc": text,
                "args": f"(Tensor x, str s = {text!r})",
                "require": {text: f"s == {text!r}"},
                "invoke": "x",
            }
            for k, text in enumerate(texts)
        ],
        ensure_ascii=False,
    ).replace("\u2028", "\\u2028")


def test_in_python():
    texts = [*TEXTS, CONTROLS]
    ops = gs.define_ops(definitions(texts))
    for k, text in enumerate(texts):
        function = getattr(ops, f"f{k}")
        assert function.__doc__ == inspect.signature(function).parameters["s"].default == text
        assert function(3).item() == 3
        with pytest.raises(ValueError, match=re.escape(text)):
            function(3, "other")


def test_in_c():
    defaults = ", ".join(f"str s{k} = {text!r}" for k, text in enumerate(TEXTS))
    lengths = "".join(f"out[{k}] = strlen(s{k});" for k in range(len(TEXTS)))
    measuring = {
        "op": "lengths",
        "args": f"(Tensor x, {defaults})",
        "dtypes": "float64",
        "layout": f"() -> ({len(TEXTS)})",
        "c": lengths,
    }
    comments = "".join(f"# {text}\n" for text in TEXTS)
    text = f"- {json.dumps(measuring, ensure_ascii=False)}\n" + entry(f"{comments}x - y")
    ops = gs.define_ops(text)
    assert ops.lengths(0.0).numpy().tolist() == [len(text.encode()) for text in TEXTS]
    assert ops.f(3.0, 1.0).item() == 2


def cells(files):
    page = render_reference(plan_package(files), "ops.md")
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(page)
    return [tokens[k + 1].children for k, token in enumerate(tokens) if token.type == "td_open"]


def test_in_markdown():
    found = cells([("ops.yaml", definitions([*TEXTS, CONTROLS]))])
    for k, text in enumerate(TEXTS):
        (call,), (description,) = found[3 * k : 3 * k + 2]
        assert (description.type, description.content) == ("text", text)
        assert call.type == "code_inline"
        assert eval(call.content, {f"f{k}": lambda x, s: s, "x": None}) == text
    assert found[-2][0].content.isprintable()


def test_files_of_one_name_share_a_section():
    paths = ["a/ops.yaml", "a/more.yaml", "b/ops.yaml"]
    found = cells([(path, entry("x", name=f"f{k}")) for k, path in enumerate(paths)])
    assert [cell[0].content for cell in found[::3]] == ["f0(x, y)", "f2(x, y)", "f1(x, y)"]
