"""Run as a script with a rank and a file to meet at. Compares two ranks with one process."""

import os
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch import distributed
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

from .model_cases import PLAIN, operands, package


def derivatives(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    return out, *torch.autograd.grad(out, inputs, out.detach().cos())


def check_dtensors(mesh, ours, plain):
    # Five rows do not divide evenly.
    whole = [*map(torch.tensor, operands((5, 6, 10), np.float64))]
    expected = derivatives(plain, *whole)
    for of_x, of_weight in [(0, None), (1, None), (2, 0), (0, 0), (None, None)]:
        places = [[Replicate() if axis is None else Shard(axis)] for axis in (of_x, of_weight)]
        inputs = [distribute_tensor(x, mesh, place) for x, place in zip(whole, places, strict=True)]
        with CommDebugMode() as moves:
            found = derivatives(ours, *inputs)
        assert_close([x.full_tensor() for x in found], expected)
        if (of_x, of_weight) == (0, None):
            assert not any("gather" in str(kind) for kind in moves.get_comm_counts())
            assert found[0].placements == found[1].placements == (Shard(0),)
    x = distribute_tensor(whole[0][:4], mesh, [Shard(0)])
    weight = distribute_tensor(whole[1], mesh, [Replicate()])
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    found = [x.full_tensor() for x in derivatives(compiled, x, weight)]
    assert_close(found, derivatives(plain, whole[0][:4], whole[1]))

    def penalised(function, x, weight):
        out = function(x, weight)
        return torch.autograd.grad(out, x, out, create_graph=True)[0]

    if torch.__version__ < "2.13":
        with pytest.raises(NotImplementedError, match=r"needs PyTorch 2\.13"):
            derivatives(partial(penalised, ours), x, weight)
        return
    found = [x.full_tensor() for x in derivatives(partial(penalised, ours), x, weight)]
    assert_close(found, derivatives(partial(penalised, plain), whole[0][:4], whole[1]))


def check_what_is_gathered(mesh, ops):
    whole = torch.tensor(operands()[0])
    x = distribute_tensor(whole, mesh, [Shard(0)])
    for function in (partial(ops.noisy, seed=7), ops.doubled, ops.clipped_slope):
        assert_close(
            [x.full_tensor() for x in derivatives(function, x)], derivatives(function, whole)
        )
    unsummed = type(x).from_local(whole / 2, mesh, [Partial()])
    assert_close(ops.scaled_norm(unsummed, 2.0).full_tensor(), ops.scaled_norm(whole, 2.0))


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.weight = function, torch.nn.Parameter(torch.tensor(operands()[1]))

    def forward(self, x):
        return self.function(x, self.weight)


def check_fsdp(mesh, ours, plain):
    x, models = torch.tensor(operands()[0]), []
    sharded = torch.nn.Sequential(Layer(ours), Layer(ours))
    for module in (*sharded, sharded):
        fully_shard(module, mesh=mesh)
    alone = torch.nn.Sequential(Layer(plain), Layer(plain))
    for model, batch in ((sharded, x.chunk(2)[distributed.get_rank()]), (alone, x)):
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).sin().mean().backward()
            optimizer.step()
        models.append([*model.parameters()])
    assert_close([x.full_tensor() for x in models[0]], [x.detach() for x in models[1]])


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{sys.argv[2]}", world_size=2, rank=int(sys.argv[1])
    )
    mesh, ops = init_device_mesh("cpu", (2,)), package().torch
    for name, plain in PLAIN.items():
        check_dtensors(mesh, getattr(ops, name), partial(plain, torch))
        check_fsdp(mesh, getattr(ops, name), partial(plain, torch))
    check_what_is_gathered(mesh, ops)
    distributed.destroy_process_group()
    print("agreed")
