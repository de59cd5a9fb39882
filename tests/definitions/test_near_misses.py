"""A file that is nearly right gets one message, at the cause, that names it."""

import re

import pytest

import gradsmith as gs
from support.definitions import sources

HEAD = "- op: f\n  args: (Tensor x)\n"
FORMULA = f"{HEAD}  formula: "
GOOD = f"{FORMULA}x\n"
C_BODY = "  layout: (n) -> (n)\n  c: "


def with_args(args, body="  formula: x"):
    return f"- op: f\n  args: (Tensor x, {args})\n{body}"


# § marks the cause.
CASES = [
    # Pasted from a page, a chat or a word processor.
    (f"{HEAD}  formula:§\u00a0x", "no-break space"),
    (f"{HEAD}  formula§\u00a0: x", "no-break space"),
    (GOOD.replace("op: ", "op:§\u00a0"), "no-break space"),
    (GOOD.replace("- ", "-§\u00a0"), "no-break space"),
    (GOOD.replace("  args", "§\u00a0\u00a0args"), "no-break space"),
    (f"{GOOD}  grad:\n    x:§\u00a0out_grad", "no-break space"),
    (f"§```yaml\n{GOOD}```\n", "Markdown fence"),
    (f"{GOOD}§```\n", "Markdown fence"),
    (f"§~~~\n{GOOD}~~~\n", "Markdown fence"),
    (f"§<<<<<<< HEAD\n{GOOD}=======\n", "merge conflict"),
    (f"{GOOD}§\ufeff{GOOD}", "byte-order mark"),
    (GOOD.replace("-", "§\u2013"), "en dash.*Type -"),
    (f"{HEAD}  formula§\uff1ax", "fullwidth colon"),
    (f"{FORMULA}x §\u2212 1", "minus sign.*Type -"),
    (f"{FORMULA}§\u201cx\u201d", "quotation mark"),
    (f"{FORMULA}x§\u00b3", r"Type \*\*3"),
    (f"{FORMULA}x §\u2265 0", "Type >="),
    (f"{FORMULA}x§\u200b + 1", "zero width space"),
    (f"{FORMULA}2 * §\u0445", "cyrillic"),
    (f"{FORMULA}x * §\u03c0", "'pi'"),
    (with_args("float a = §\u22121"), "minus sign"),
    (with_args("str a = §\u2018b\u2019"), "quotation mark"),
    (with_args("int a§\uff0cint b"), "fullwidth comma"),
    (f"{GOOD}  inplace: (x §\u2192 out)", "Type ->"),
    (f"{HEAD}  c: return;\n  layout: (n) §\u2192 (n)", "Type ->"),
    (f"{GOOD}  verify:\n    ranges: {{x: [§\u22121, 1]}}", "minus sign"),
    # YAML's own rules.
    (f"{HEAD}§\tformula: x", "tab"),
    (f"{FORMULA}|\n    a = x\n§\tout = a", "tab"),
    (f"{HEAD}  formula§:x", "colon needs a space"),
    (GOOD.replace("op: ", "op§:"), "colon needs a space"),
    (GOOD.replace("- ", "§-"), "dash needs a space"),
    (f"{HEAD}  formula §= x", "colon"),
    *((f"{HEAD}{' ' * n}§formula: x", "does not line up") for n in (0, 1, 3)),
    (f"{GOOD}  doc: Note§: this", "quotes"),
    (f"{GOOD}  doc: §`x` again", "` a meaning.*quotes"),
    (f'{GOOD}  doc: "§\\sigma"', "backslash"),
    (f"{FORMULA}§- x", "- a meaning"),
    (f"{FORMULA}§!x -x", "tag"),
    ("- op: f\n  args: §(Tensor x, str a = 'b #c')\n  formula: x", "start of a comment"),
    (f"{GOOD}  grad: {{x: maximum(out_grad§, 0)}}", "splits a text at each comma"),
    ("- {op: f, args: (Tensor x), formula: maximum(x§, 0)}", "splits a text at each comma"),
    ("- {op: f, args: (Tensor x§, Tensor y), formula: x}", "splits a text at each comma"),
    (f"{FORMULA}>\n    x  §# the input\n    + 1", "hide the next"),
    (f"{HEAD}{C_BODY}>\n    §// a copy\n    out[0] = x[0];", "hide the next"),
    (f"{FORMULA}>\n    a = x\n    §out = a", r"block with \|"),
    (f"{GOOD}  §formula: -x", "repeated; it is also on line 3"),
    (f"{GOOD}  §op: g", "starts with a dash"),
    (f"{HEAD}  §formlua: x", "Did you mean 'formula'"),
    (f"{GOOD}  §description: a", "Did you mean 'doc'"),
    (f"{GOOD}  §backward:", "empty"),
    (f"{HEAD}  kernel: §numpy:exp", "func: name"),
    (f"{FORMULA}&same x + §a", "unknown name 'a'"),
    # Other languages.
    (f"{FORMULA}x §^ 2", r"Write \*\*"),
    (with_args("int a = §2^3"), r"write \*\*"),
    (f"{FORMULA}§2x", r"needs its \*"),
    (f"{FORMULA}§x * 0,5", "point"),
    (f"{FORMULA}§$x$", "LaTeX"),
    (f"{FORMULA}§ln(x)", "unknown function 'ln'.*'log'"),
    (f"{FORMULA}§X", "Did you mean 'x'"),
    (f"{FORMULA}|\n    a = x\n    out = a\n      §+ 1", "brackets"),
    # Names.
    (
        GOOD.replace("f\n", "a_b\n") + GOOD.replace("f\n", "§aB\n"),
        "both have the node GradNodeABMid",
    ),
    (GOOD.replace("f\n", "relu\n") + GOOD.replace("f\n", "§ReLU\n"), "only in case"),
    (GOOD.replace("f\n", "§__f\n"), "two underscores"),
    (with_args("int[] w, int §w_size", f"{C_BODY}return;"), "the length of w"),
    (with_args("float b = None, bool §has_b = true", f"{C_BODY}return;"), "whether b was given"),
    (with_args("int §n_end", f"  split: n\n{C_BODY}return;"), "a bound of `split`"),
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("marked", "cause"), CASES, ids=[cause for _, cause in CASES])
def test_the_cause_is_named_and_located(marked, cause, line_end):
    before = marked[: marked.index("§")].split("\n")
    with pytest.raises(gs.DefinitionError) as caught:
        sources(marked.replace("§", "").replace("\n", line_end).encode())
    (problem,) = caught.value.problems
    assert re.search(cause, f"{problem.message} {problem.suggestion}")
    assert (problem.place.line, problem.place.column) == (len(before), len(before[-1]) + 1)
