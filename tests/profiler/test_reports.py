"""The summary, the trace and `gradsmith profile`."""

import json
import os
import sys
import time

import pytest
from rich.cells import cell_len

from gradsmith.profiler import Profiler, RecordEvent, SortedKeys, load_profiler_result
from gradsmith_cli.cli import main
from support.profiles import ODD_NAMES, names, profile_transformer, rows


@pytest.fixture(scope="module")
def transformer():
    return profile_transformer()


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_summary_fits_100_columns(transformer, unit):
    summary = transformer.summary(thread_sep=True, time_unit=unit)
    assert max(map(cell_len, summary.splitlines())) <= 100
    for title in ("Overview", "Model", "User events", "Memory", "Wrappers at the", "CPU util"):
        assert f"\n\n{title}" in summary
    assert summary.count("\n\nOperators") == 3
    assert ": trainer 1\n" in summary


def test_figures_are_those_of_the_events(transformer):
    summary, events = transformer.summary(op_detail=False, time_unit="us"), transformer.events()
    linear = [event for event in events if event.name == "GradNodeLinearMid grad_node"]
    times = [event.duration_ns / 1000 for event in linear]
    row = rows(summary, "Operators")["GradNodeLinearMid grad_node"]
    expected = {
        "Calls": 4 * 9,
        "Total": sum(times),
        "Self": sum(event.self_ns for event in linear) / 1000,
        "Avg": sum(times) / len(times),
        "Max": max(times),
        "Min": min(times),
        "GB/s": sum(event.bytes_moved for event in linear) / sum(times) / 1000,
    }
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected, abs=0.051)

    model = {name: float(cells["Total"]) for name, cells in rows(summary, "Model").items()}
    for phase, name in (("backward", "backward"), ("optimizer", "Adam.step")):
        spent = sum(event.duration_ns for event in events if event.name == name)
        assert model[phase] == pytest.approx(spent / 1000, abs=0.051)
    everything = sum(event.duration_ns for event in events if event.parent is None)
    assert sum(model.values()) == pytest.approx(everything / 1000, abs=0.21)
    assert model["forward"] > 0 < model["other"]
    assert rows(summary, "User events")["epoch"]["Calls"] == "1"


@pytest.mark.parametrize(
    ("key", "column"),
    list(zip(SortedKeys, ["Total", "Self", "Avg", "Max", "Min", "Calls"], strict=True)),
)
def test_sorting(transformer, key, column):
    table = rows(transformer.summary(key, op_detail=False), "Operators")
    figures = [float(cells[column]) for cells in table.values()]
    assert figures == sorted(figures, reverse=column != "Min")


def test_detail_lists_shapes_and_callees(transformer):
    table = rows(transformer.summary(), "Operators")
    assert {"  [16,64,32] [96,32] [96]", "  attention dygraph"} <= table.keys()


def test_cpu_utilisation_is_cpu_time_over_wall_time():
    with Profiler() as profiler:
        cpu, wall = time.process_time(), time.perf_counter()
        sum(range(3_000_000))
        time.sleep(0.1)
        expected = (time.process_time() - cpu) / (time.perf_counter() - wall) / os.cpu_count()
    shown = dict(line.split() for line in profiler.summary().splitlines()[-2:])
    process, system = (float(shown[name].rstrip("%")) / 100 for name in ("process", "system"))
    assert process == pytest.approx(expected, abs=0.01, rel=0.3)
    assert process / 2 - 0.01 <= system <= 1


def test_bad_options_list_the_good_ones(transformer):
    with pytest.raises(ValueError, match="one of s, ms, us, ns, not 'min'"):
        transformer.summary(time_unit="min")
    with pytest.raises(ValueError, match="one of total, self"):
        transformer.summary("speed")


def test_names_stay_text_in_tables(transformer):
    assert rows(transformer.summary(), "User events").keys() == {
        "epoch",
        'say "hi"',
        r"back\slash\n\N",
        r"two\nlines\r\x1b[31m",
        "<b>&amp;</b> [bold]{a|b}",
        "注意 é 🙂",
    }


def test_a_long_name_is_folded_and_not_cut():
    name = "長" * 70 + "end"
    with Profiler() as profiler, RecordEvent(name):
        pass
    assert name in profiler.summary().replace("\n", "")
    assert max(map(cell_len, profiler.summary().splitlines())) <= 100


def test_the_trace_is_strict_json_and_reads_back_the_same(transformer, tmp_path):
    transformer.export(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_bytes(), parse_constant=pytest.fail)
    slices = [entry for entry in trace["traceEvents"] if entry["ph"] == "X"]
    assert [(entry["name"], entry["ts"], entry["tid"]) for entry in slices] == [
        (event.name, event.start_ns / 1000, event.thread) for event in transformer.events()
    ]
    assert all(type(entry["tid"]) is int for entry in trace["traceEvents"])
    loaded = load_profiler_result(tmp_path / "trace.json")
    assert loaded.events() == transformer.events()
    assert loaded.wrapper_memory() == transformer.wrapper_memory()
    assert loaded.summary(thread_sep=True) == transformer.summary(thread_sep=True)
    assert set(ODD_NAMES) < set(names(loaded))


@pytest.mark.parametrize("text", ["", "[]", '{"traceEvents": []}'])
def test_another_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=r"other\.json is not a trace"):
        load_profiler_result(tmp_path / "other.json")


SCRIPT = """\
import os, sys
import gradsmith as gs
from profiled_sibling import SIZE
os.chdir("..")
print(__name__, sys.argv[1:])
gs.exp(gs.ones(SIZE, requires_grad=True)).sum().backward()
"""


@pytest.mark.parametrize(
    ("ending", "status", "complaint"),
    [
        ("", 0, ""),
        ("sys.exit(0)", 0, ""),
        ("sys.exit('no data')", 1, "no data\n"),
        ("1 / 0", 1, 'Traceback (most recent call last):\n  File "{script}", line 7'),
        ("raise KeyboardInterrupt", 1, "KeyboardInterrupt"),
        ("gs.profiler.Profiler().start()", 1, "already running"),
    ],
)
def test_the_command(tmp_path, monkeypatch, capsys, ending, status, complaint):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "train.py"
    script.write_text(SCRIPT + ending)
    (tmp_path / "profiled_sibling.py").write_text("SIZE = 3")
    assert main(["profile", "--profile-memory", "train.py", "--trace", "x"]) == status
    del sys.modules["profiled_sibling"]
    out, err = capsys.readouterr()
    assert out.startswith("__main__ ['--trace', 'x']\n")
    assert rows(out, "Operators")["GradNodeExpMid grad_node"]["Calls"] == "1"
    assert complaint.format(script=script) in err if complaint else not err
    assert load_profiler_result(tmp_path / "train.trace.json").wrapper_memory().peak == 24


@pytest.mark.parametrize(
    "arguments", ["absent.py", "--trace . a.py", "--trace a.py a.py", "--max-events 0 a.py"]
)
def test_the_command_refuses_before_it_runs(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text("print('ran')")
    assert main(["profile", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert not out and err.startswith("gradsmith: ")
