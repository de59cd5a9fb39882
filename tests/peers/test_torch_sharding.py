"""DTensor and FSDP2, on two ranks over loopback."""

import subprocess
import sys
from pathlib import Path

import torch

from support.model_cases import package


def test_two_ranks_agree_with_one_process(tmp_path):
    package()  # so that only one process builds it
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "support.on_two_ranks", rank, tmp_path / "store"],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in "01"
    ]
    try:
        for rank in ranks:
            said, _ = rank.communicate(timeout=600)
            assert rank.returncode == 0 and "agreed" in said, said
    finally:
        for rank in ranks:
            rank.kill()


def test_a_storage_that_a_kernel_has_read_can_be_freed():
    x, weight = torch.ones(2, 3), torch.ones(3, requires_grad=True)
    package().torch.scaled_norm(x, weight).sum().backward()
    package().torch.attend(x, weight).sum().backward()
    for tensor in (x, weight):
        assert tensor.untyped_storage().resize_(0).size() == 0
