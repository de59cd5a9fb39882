"""Stores today's formats and interface: `python tests/compatibility/record.py FOLDER`.

The folder holds an `ops.yaml` already. test_promises.py says what the files must contain.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import gradsmith as gs
from gradsmith_cli.cli import main
from support.interface import public_interface, shown_in_docs

folder = Path(sys.argv[1])
main(["generate", str(folder / "ops.yaml"), "--out", str(folder / "stored_ops"), "--no-build"])

layer = gs.nn.Linear(2, 1)
layer.load_state_dict({"weight": gs.ones((1, 2), gs.float32), "bias": gs.zeros(1, gs.float32)})
optimizer = gs.optim.Adam(layer.parameters(), lr=0.25)
with gs.profiler.Profiler() as profiler, gs.profiler.RecordEvent("a step"):
    layer(gs.tensor([[3, -4]], gs.float32)).sum().backward()
    optimizer.step()
profiler.export(folder / "trace.json")
gs.manual_seed(7)
plain = {"step": 1, 2: (None, True, float("inf")), "note": ["π", 0.1]}
state = {"model": layer.state_dict(), "optimizer": optimizer.state_dict(), "plain": plain}
random = {"rng": gs.get_rng_state(), "next_random": gs.rand(3)}
gs.save(state | random, folder / "checkpoint.safetensors")

shown = shown_in_docs(public_interface(), Path(__file__).resolve().parents[2])
lines = (f"{json.dumps(name)}: {json.dumps(rest)}" for name, rest in sorted(shown.items()))
(folder / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
