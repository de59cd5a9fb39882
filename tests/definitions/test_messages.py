"""Messages that must not mislead, or flood."""

import pytest

import gradsmith as gs
from support.definitions import entry, sources


def message_for(text):
    with pytest.raises(gs.DefinitionError) as raised:
        sources(text)
    return str(raised.value)


@pytest.mark.parametrize("name", ["selu", "erfcx", "cbrt", "nansum", "log3", "conv3d", "argsum"])
def test_another_function_is_no_suggestion(name):
    assert "Did you mean" not in message_for(entry(f"{name}(x)", "invoke"))


@pytest.mark.parametrize(
    ("name", "meant"), [("sofmax", "softmax"), ("arctan", "atan"), ("ReLU", "relu")]
)
def test_a_slip_or_a_synonym_gets_one(name, meant):
    assert f"Did you mean {meant!r}" in message_for(entry(f"{name}(x)", "invoke"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "uint32", "int8", "float", "complex64"])
def test_another_dtype_is_no_suggestion(dtype):
    for text in (
        f"- {{op: f, args: (Tensor x), dtypes: [{dtype}], formula: x}}",
        entry("x", args=f"Tensor<{dtype}> x"),
    ):
        assert "Choose from float32" in message_for(text)


@pytest.mark.parametrize(
    "text",
    [
        "- a\n" * 20_000,
        "- op: f\n" + "".join(f"  key{k}: 1\n" for k in range(20_000)),
        "".join(entry("nothing", name=f"f{k}") for k in range(500)),
    ],
    ids=["entries", "keys", "formulas"],
)
def test_a_flood_of_faults_stops_after_a_screenful(text):
    with pytest.raises(gs.DefinitionError) as raised:
        sources(text)
    assert len(raised.value.problems) == 100
    lines = str(raised.value).splitlines()
    assert len(lines) <= 41 and lines[-1] == "... and at least 90 more."


def test_requests_fail_with_classes_that_a_program_can_name(tmp_path):
    with pytest.raises(gs.DefinitionError, match="hold no op"):
        gs.define_ops("# nothing")
    with pytest.raises(gs.DefinitionError, match="every op is skipped"):
        gs.define_ops(entry("x"), skip=["f"])
    with pytest.raises(ValueError, match="cannot skip g"):
        gs.define_ops(entry("x"), skip=["g"])
    with pytest.raises(FileNotFoundError, match="cannot read"):
        gs.load_ops(tmp_path / "absent.yaml")
