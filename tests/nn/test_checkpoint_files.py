"""Checkpoints that are large, damaged, interrupted, or written by other programs."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import gradsmith as gs
from support.processes import run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def write_by_hand(path, dtype, shape, data):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + data)


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS holds only on Linux")
def test_saving_needs_no_room_for_a_copy_and_loading_without_room_is_an_error(path):
    script = f"""
        import resource, psutil, numpy as np, gradsmith as gs
        gs.save(1, {str(path)!r}), gs.load({str(path)!r})
        x = np.ones((2048, 4096), np.float32)
        room = psutil.Process().memory_info().vms + (24 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        gs.save([gs.from_dlpack(x), x[::-1].T], {str(path)!r})
        try:
            gs.load({str(path)!r})
        except (MemoryError, OSError):
            print("refused")
    """
    assert run_python(script) == "refused\n"
    assert [np.sum(x, dtype=float) for x in gs.load(path)] == [2**23] * 2


def test_no_damaged_byte_gives_a_wrong_value(path):
    value = {"w": gs.tensor([[1.5, 2.5]], gs.float32), "ids": np.arange(1, 3), "step": 100}
    gs.save(value, path)
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 1]) + whole[place + 1 :])
        try:
            loaded = gs.load(path)
        except ValueError:
            continue
        assert repr(loaded) == repr(value)
    path.write_bytes(whole[:-4] + bytes(4))
    with pytest.raises(ValueError, match="checksum"):
        gs.load(path)


@pytest.mark.parametrize("dtype", "?BHILbhilefd")
def test_the_library_reads_a_checkpoint_and_may_write_it_again(path, dtype):
    value = {"z": np.array([True]), "π": np.arange(3).astype(dtype), "a": np.array(2.5)}
    gs.save(value, path)
    arrays = safetensors.numpy.load_file(path)
    assert repr({name: arrays[name] for name in value}) == repr(value)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(arrays, path, metadata)
    assert repr(gs.load(path)) == repr(value)


def test_a_save_clears_what_a_killed_one_left(path):
    gs.save(1, path)
    script = "import os, sys, gradsmith; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    subprocess.run([sys.executable, "-c", script + "gradsmith.save(2, sys.argv[1])", path])
    assert gs.load(path) == 1
    assert list(path.parent.iterdir()) != [path]
    gs.save(3, path)
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        gs.save(1, tmp_path / "absent" / "model")


def test_bfloat16_is_widened(path):
    write_by_hand(path, "BF16", [1, 3], bytes.fromhex("803f 20c0 807f"))
    assert repr(gs.load(path)["w"]) == repr(gs.tensor([[1, -2.5, np.inf]], gs.float32))


@pytest.mark.parametrize("dtype", ["F8_E4M3", "F8_E5M2"])
def test_float8_is_refused(path, dtype):
    write_by_hand(path, dtype, [2], bytes(2))
    with pytest.raises(ValueError, match=f"w has dtype {dtype}.*float32"):
        gs.load(path)


def test_a_zip_archive_is_named(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")
    with pytest.raises(ValueError, match=r"torch\.save.*not a safetensors file"):
        gs.load(path)


def test_a_twin_that_the_metadata_names_is_loaded(path):
    metadata = {"head.weight": "embed.weight", "format": "pt"}
    safetensors.numpy.save_file({"embed.weight": np.ones(2)}, path, metadata)
    loaded = gs.load(path)
    loaded["embed.weight"] *= 2
    assert {name: x.tolist() for name, x in loaded.items()} == {
        "embed.weight": [2, 2],
        "head.weight": [1, 1],
    }


def test_a_masked_array_is_refused(path):
    with pytest.raises(TypeError, match="mask"):
        gs.save(np.ma.masked_array([1.0], [True]), path)
