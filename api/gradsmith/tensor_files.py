"""Arrays in safetensors files, with a checksum.

The library checks a file's layout. The bytes are moved here, because it copies whole arrays,
aborts when memory runs out, and cannot give bfloat16 to NumPy.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from gradsmith_runtime.launch.native import Array

METADATA = "__metadata__"
_CHECKSUM = "gradsmith_crc32"
_LONGEST_HEADER = 100_000_000  # the format's limit
_ITEMS_PER_WRITE = 1 << 17
_DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{code[0].upper()}{8 * int(code[1])}": np.dtype(f"<{code}")
    for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, as torch.save and np.savez write",
    b"\x80\x02\x8a": "a pickle, as torch.save used to write",
    b"\x93NUMPY": "a .npy file",
}


def write(file: BinaryIO, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    entries: dict[str, Any] = {}
    end = 0
    # With the widest dtypes first, every array is aligned.
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        start, end = end, end + array.nbytes
        code = _CODES[array.dtype.newbyteorder("<")]
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": (start, end)}
    # The checksum has a fixed width, so the header can be written last.
    file.seek(len(_header(entries, {**metadata, _CHECKSUM: "0" * 8})))
    sums = {name: _write_array(file, arrays[name]) for name in entries}
    file.seek(0)
    file.write(_header(entries, {**metadata, _CHECKSUM: _checksum(entries, metadata, sums)}))


def _header(entries: Mapping[str, Any], metadata: Mapping[str, str]) -> bytes:
    text = json.dumps({METADATA: metadata, **entries}, ensure_ascii=False, separators=(",", ":"))
    encoded = text.encode()
    encoded += b" " * (-len(encoded) % 8)
    if len(encoded) > _LONGEST_HEADER:
        raise ValueError("save: the plain values take over 100 MB; store long lists as arrays")
    return len(encoded).to_bytes(8, "little") + encoded


def _write_array(file: BinaryIO, array: Array) -> int:
    """Writes in C order through a small buffer, whatever the strides. Returns the CRC."""
    crc = 0
    pieces: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[array.dtype.newbyteorder("<")],
        order="C",
        buffersize=_ITEMS_PER_WRITE,
    )
    for piece in pieces:
        data = piece.tobytes()  # another thread's edit cannot come between the sum and the write
        crc = zlib.crc32(data, crc)
        file.write(data)
    return crc


def _checksum(
    entries: Mapping[str, Any], metadata: Mapping[str, str], sums: Mapping[str, int]
) -> str:
    """It leaves out where each array lies, which changes if the library writes the file again."""
    arrays = {name: (x["dtype"], x["shape"], sums[name]) for name, x in entries.items()}
    text = json.dumps([metadata.get("gradsmith"), arrays], sort_keys=True, separators=(",", ":"))
    return f"{zlib.crc32(text.encode()):08x}"


def read(path: str) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata of a file."""
    with open(path, "rb") as file:
        start = file.read(8)
        _check_layout(path, start)
        entries = json.loads(file.read(int.from_bytes(start, "little")))
        metadata = entries.pop(METADATA, None) or {}
        origin = file.tell()
        arrays = {name: _read_array(file, origin, name, entries[name]) for name in sorted(entries)}
    if _CHECKSUM in metadata:
        sums = {name: zlib.crc32(array.reshape(-1).data) for name, array in arrays.items()}
        if metadata.pop(_CHECKSUM) != _checksum(entries, metadata, sums):
            raise ValueError("its checksum is wrong: it was damaged or changed after it was saved")
    for name, entry in entries.items():
        if entry["dtype"] == "BF16":  # the upper half of a float32
            wide = arrays[name].astype(np.uint32)
            wide <<= 16
            arrays[name] = wide.view(np.float32)
    return arrays, metadata


def _check_layout(path: str, start: bytes) -> None:
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy"):
            pass
    except safetensors.SafetensorError as error:
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise ValueError(
                    f"it is {kind}, not a safetensors file. Load it with the library that wrote "
                    "it, and pass its arrays to load_state_dict or to save."
                ) from None
        raise ValueError(str(error)) from error


def _read_array(file: BinaryIO, origin: int, name: str, entry: Mapping[str, Any]) -> Array:
    dtype = _DTYPES.get("U16" if entry["dtype"] == "BF16" else entry["dtype"])
    if dtype is None:
        code = entry["dtype"]
        kind = f"{code} (float8)" if code.startswith("F8") else code
        raise ValueError(
            f"{name} has dtype {kind}, which tensors cannot have. Convert it to float32 with the "
            "library that wrote it."
        )
    array = np.empty(entry["shape"], dtype)
    file.seek(origin + entry["data_offsets"][0])
    if file.readinto(array.reshape(-1).data) != array.nbytes:  # type: ignore[attr-defined]
        raise ValueError(f"it ends in the middle of {name}")
    return array
