"""gs.draw_graph, as Graphviz itself reads it."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import gradsmith as gs
from support.profiles import ODD_NAMES, transformer_trainer

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def read(picture):
    """The lines of each box, and the arrows between first lines."""
    done = subprocess.run(
        ["dot", "-Tjson"], input=picture.encode(), capture_output=True, check=True
    )
    assert not done.stderr
    graph = json.loads(done.stdout)
    boxes = [[op["text"] for op in box["_ldraw_"] if "text" in op] for box in graph["objects"]]
    return boxes, sorted((boxes[e["tail"]][0], boxes[e["head"]][0]) for e in graph["edges"])


@needs_graphviz
def test_names_shapes_bytes_and_clearing():
    weight = gs.tensor(np.ones((3, 4)), requires_grad=True, name="weight")
    loss = gs.exp(gs.ones((2, 3)) @ weight).sum()
    boxes, arrows = read(gs.draw_graph(loss, names={"loss": loss}))
    assert sorted(boxes) == [
        ["GradNodeAccumulation", "weight [3, 4]"],
        ["GradNodeExpMid", "[2, 4]", "wraps out: 64 B"],
        ["GradNodeMatmulMid", "[2, 4]", "wraps x: 48 B", "wraps y: 96 B"],
        ["GradNodeSumMid", "[]"],
        ["loss", "[]"],
    ]
    assert arrows == [
        ("GradNodeExpMid", "GradNodeMatmulMid"),
        ("GradNodeMatmulMid", "GradNodeAccumulation"),
        ("GradNodeSumMid", "GradNodeExpMid"),
        ("loss", "GradNodeSumMid"),
    ]
    loss.backward()
    assert ["GradNodeExpMid", "[2, 4]", "cleared"] in read(gs.draw_graph(loss))[0]


@needs_graphviz
def test_a_loop_is_one_box():
    x = gs.ones(4, requires_grad=True)
    _, out = gs.while_loop(lambda i, _: i < 100, lambda i, h: (i + 1, gs.sin(h)), (0, x))
    boxes, _ = read(gs.draw_graph(out))
    assert len(boxes) == 3
    assert {"GradNodeWhileMid", "100 trips", "100 x GradNodeSinMid", "wraps 3.1 KiB"} < {*boxes[1]}


@needs_graphviz
def test_of_a_repeated_run_the_first_stays_open():
    x = weight = gs.ones(2, requires_grad=True)
    for _ in range(2000):
        x = gs.tanh(x * weight)
    assert [box[0] for box in read(gs.draw_graph(x.sum()))[0]] == [
        "output",
        "GradNodeMultiplyMid",
        "GradNodeTanhMid",
        "1,999 more runs of the 2 nodes below",
        "GradNodeSumMid",
        "GradNodeAccumulation",
    ]


@needs_graphviz
@pytest.mark.parametrize("most", [2, 10, 50])
def test_folding_keeps_to_the_limit_and_counts_every_node(most):
    _, model = transformer_trainer()
    out = model(np.zeros((1, 4), np.int64))
    boxes = read(gs.draw_graph(out, names=model.named_parameters(), max_nodes=most))[0][1:]
    assert most / 3 < len(boxes) <= most
    counts = [np.prod(list(map(int, re.findall(r"\d+", box[0])))) for box in boxes]
    assert sum(counts) == gs.draw_graph(out, max_nodes=None).count("GradNode") > 50


@needs_graphviz
def test_names_stay_text_in_svg_and_in_a_notebook(tmp_path):
    leaves = [gs.tensor(1.0, requires_grad=True, name=name) for name in ODD_NAMES]
    picture = gs.draw_graph(gs.stack(leaves), tmp_path / "graph.svg")
    texts = {text.text for text in ElementTree.parse(tmp_path / "graph.svg").iterfind(".//{*}text")}
    shown = [*ODD_NAMES[:2], r"two\nlines\r\x1b[31m", *ODD_NAMES[3:]]
    assert {f"{name} []" for name in shown} < texts
    assert (
        picture._repr_mimebundle_()["image/svg+xml"].encode()
        == (tmp_path / "graph.svg").read_bytes()
    )
    picture.save(tmp_path / "graph.PNG")
    assert (tmp_path / "graph.PNG").read_bytes().startswith(b"\x89PNG")


def test_without_graphviz_there_is_still_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    picture = gs.draw_graph(gs.ones(1, requires_grad=True) + 1, tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text() == picture
    assert picture._repr_mimebundle_() == {"text/plain": picture}
    with pytest.raises(FileNotFoundError, match="needs Graphviz"):
        picture.save(tmp_path / "graph.svg")
    assert not (tmp_path / "graph.svg").exists()


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="no tensor requires a gradient"):
        gs.draw_graph(gs.ones(1))
    with pytest.raises(TypeError, match="not float"):
        gs.draw_graph(1.0)
    with pytest.raises(ValueError, match=r"must end in one of \.dot"):
        gs.draw_graph(gs.ones(1, requires_grad=True), tmp_path / "graph.docx")
