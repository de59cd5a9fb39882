"""Paddle's four files, unedited, give a package with exactly the expected nodes."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_codegen.formulas.primitives import PRIMITIVES

ROOT = Path(__file__).resolve().parents[2]


def entry_names(files, key):
    pattern = re.compile(rf"^- *{key} *: *(\w+)", re.MULTILINE)
    return {name for path in files for name in pattern.findall(path.read_text())}


def located(stderr):
    """Each message, with the text that starts at the place it names."""
    return [
        (message, Path(file).read_text().splitlines()[int(line) - 1][int(column) - 1 :])
        for file, line, column, message in re.findall(r"^(\S.*?):(\d+):(\d+): (.*)", stderr, re.M)
    ]


def test_a_backward_that_is_not_there_is_a_located_error(generate_paddle, tmp_path):
    run = generate_paddle(tmp_path / "refused")
    assert run.returncode == 2
    ((message, text),) = [found for found in located(run.stderr) if "warning" not in found[0]]
    assert "add_n_grad" in message
    assert text.startswith("add_n_grad")
    assert "--skip add_n" in run.stderr
    assert not (tmp_path / "refused").exists()


def test_two_unused_backward_entries_are_warned_of_and_left_out(paddle_run, paddle_ops):
    warnings = located(paddle_run[1].stderr)
    assert len(warnings) == 2
    for message, text in warnings:
        assert message.startswith("warning:")
        assert text.strip() in message
        assert not hasattr(paddle_ops.ops, text.strip())


def test_each_node_wraps_exactly_the_listed_tensors(paddle_ops, expected_nodes):
    found = {
        name: sorted(node.tensor_wrapper_names)
        for name, node in vars(paddle_ops.nodes).items()
        if inspect.isclass(node) and issubclass(node, gs.GradNode) and node is not gs.GradNode
    }
    assert len(expected_nodes) == 377
    assert found == {name: sorted(wrapped) for name, wrapped in expected_nodes.items()}


def test_every_op_but_the_skipped_one_is_a_function(paddle_files, paddle_ops):
    names = entry_names(paddle_files, "op")
    assert {name for name in names if not callable(getattr(paddle_ops, name, None))} == {"add_n"}


def test_the_package_is_current_after_it_is_written(generate_paddle, paddle_run):
    assert generate_paddle(paddle_run[0], "--skip", "add_n", "--check").returncode == 0


def test_an_unbound_kernel_is_named(paddle_ops):
    with pytest.raises(gs.UnboundKernelError, match=r"paddle_ops\.bind_kernel\('digamma'"):
        paddle_ops.digamma(np.ones(2))


def test_the_generator_spells_no_name_that_is_only_paddles(paddle_files):
    names = entry_names(paddle_files, "op") | entry_names(paddle_files, "backward_op")
    spelled = set()
    for path in (ROOT / "codegen" / "gradsmith_codegen").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        spelled |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    for path in (ROOT / "templates").rglob("*.j2"):
        spelled |= set(re.findall(r"""["'](\w+)["']""", path.read_text()))
    # Single words, such as "shape" and "exp", have other meanings; the next test covers them.
    ours = {*PRIMITIVES, "take_along_axis"}  # a value of `picked_by`
    assert {name for name in spelled & names if "_" in name} <= ours


def test_renaming_every_op_changes_only_the_names(paddle_files, expected_nodes, tmp_path):
    """No rule can depend on an op's name if the nodes are the same under other names."""
    names = entry_names(paddle_files, "op") | entry_names(paddle_files, "backward_op")
    mention = re.compile(r"^([- ] *(?:op|backward_op|backward|forward|invoke) *: *)(\w+)", re.M)
    for path in paddle_files:
        text = mention.sub(lambda m: m[1] + "other_" * (m[2] in names) + m[2], path.read_text())
        (tmp_path / path.name).write_text(text)
    with pytest.warns(UserWarning, match="left out"):
        renamed = gs.load_ops(tmp_path, skip=["other_add_n"])
    found = {
        name.replace("Other", "", 1): sorted(node.tensor_wrapper_names)
        for name, node in vars(renamed.nodes).items()
        if name.startswith("GradNodeOther")
    }
    assert found == {name: sorted(wrapped) for name, wrapped in expected_nodes.items()}
