"""Each forked worker has random numbers of its own."""

import json
import os

import numpy as np
import pytest

from support.processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCRIPT = """
import json, os, signal, sys, threading
import gradsmith as gs

def draw():
    return gs.rand((), gs.float64).item()

def forked(work=draw):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        signal.alarm(20)
        os.write(writer, json.dumps(work()).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as pipe:
        return json.loads(pipe.read() or "null")

def family():
    return [forked(), forked(), *forked(lambda: [forked(), draw()]), draw(), forked(), draw()]

found = {}

importing = threading.Event()
sys.addaudithook(
    lambda event, args: event == "import" and args[0].startswith("numpy.random") and importing.set()
)
first = threading.Thread(target=draw)
first.start()
importing.wait(5)
found["during the first draw"] = [forked()]
first.join()

gs.nn.Linear(2, 2)
found["unseeded"] = family()
for name, seed in (("seeded", 1), ("again", 1), ("other seed", 2)):
    gs.manual_seed(seed)
    found[name] = family()
found["own seed"] = forked(lambda: gs.manual_seed(7) or draw())

drawing, done = threading.Event(), threading.Event()

def keep_drawing():
    while not done.is_set():
        drawing.set()
        gs.randn(1_000_000)

thread = threading.Thread(target=keep_drawing)
thread.start()
drawing.wait()
found["during draws"] = [forked() for _ in range(6)]
done.set()
thread.join()
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found():
    return json.loads(run_python(SCRIPT))


def test_workers_differ_from_each_other_and_from_their_parent(found):
    numbers = found["unseeded"] + found["seeded"] + found["other seed"]
    assert len(set(numbers)) == len(numbers)


def test_a_seeded_rerun_repeats(found):
    assert found["seeded"] == found["again"]


def test_a_worker_may_choose_its_seed(found):
    assert found["own seed"] == np.random.default_rng(7).random()


def test_forking_leaves_the_parents_numbers(found):
    assert found["seeded"][4::2] == np.random.default_rng(1).random(2).tolist()


@pytest.mark.parametrize("moment", ["during the first draw", "during draws"])
def test_a_fork_while_another_thread_draws_does_not_hang(found, moment):
    assert None not in found[moment]
