"""Weights that PyTorch wrote."""

import pytest
import safetensors.torch
import torch

import gradsmith as gs


def test_tied_bfloat16_weights_load(tmp_path):
    theirs = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)).bfloat16()
    ours = gs.nn.Sequential(gs.nn.Embedding(5, 3), gs.nn.Linear(3, 5))
    theirs[1].weight, ours[1].weight = theirs[0].weight, ours[0].weight
    safetensors.torch.save_model(theirs, str(tmp_path / "model"))
    ours.load_state_dict(gs.load(tmp_path / "model"))
    assert ours[1].weight.tolist() == theirs[0].weight.tolist()


@pytest.mark.parametrize("as_zip", [True, False])
def test_a_file_of_torch_save_is_named(tmp_path, as_zip):
    torch.save({"w": torch.ones(1)}, tmp_path / "model.pt", _use_new_zipfile_serialization=as_zip)
    with pytest.raises(ValueError, match=r"torch\.save"):
        gs.load(tmp_path / "model.pt")
