"""Nested tensors and plain values, in one safetensors file. docs/models.md gives the format."""

from __future__ import annotations

import contextlib
import json
import math
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.tensor import Tensor, adopt, refuse_masked

from . import tensor_files

FORMAT_VERSION = 1
_METADATA_KEY = "gradsmith"


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Writes tensors, arrays, numbers, strings and None, nested in dicts, lists and tuples.

    Whatever happens, `path` holds either what it held before or the whole new file.
    """
    if isinstance(obj, str | os.PathLike) and not isinstance(path, str | os.PathLike):
        raise TypeError("save takes the object first and the path second")
    arrays: dict[str, Array] = {}
    header = {"version": FORMAT_VERSION, "tree": _encode(obj, (), arrays)}
    metadata = {_METADATA_KEY: json.dumps(header, separators=(",", ":"))}
    _write_atomically(os.fspath(path), arrays, metadata)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote, or any other safetensors file as a dict of tensors. It runs no code."""
    path = os.fspath(path)
    try:
        arrays, metadata = tensor_files.read(path)
        if _METADATA_KEY not in metadata:
            return {
                name: adopt(array) for name, array in (arrays | _twins(arrays, metadata)).items()
            }
        header = json.loads(metadata[_METADATA_KEY])
        if header["version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {header['version']}, and this gradsmith reads version "
                f"{FORMAT_VERSION}"
            )
        return _decode(header["tree"], arrays)
    except KeyError as error:
        raise ValueError(f"cannot load {path}: it lacks {error}") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _twins(arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> dict[str, Array]:
    """Of tied weights, `safetensors.torch.save_model` stores one and notes `twin: stored`."""
    return {
        twin: arrays[stored].copy()
        for twin, stored in metadata.items()
        if stored in arrays and twin not in arrays and twin != "format"
    }


def _encode(value: Any, keys: tuple[Any, ...], arrays: dict[str, Array]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays`. `keys` is the way to it."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, list | tuple):
        items = [_encode(item, (*keys, index), arrays) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    name = ".".join(map(str, keys)) or "value"
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str | int):
                raise TypeError(f"save: {name} has the key {key!r}; use strings or integers")
        return {"dict": [[key, _encode(item, (*keys, key), arrays)] for key, item in value.items()]}
    if not isinstance(value, Tensor | np.ndarray):
        hint = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise TypeError(f"save: cannot store {name}, which is a {type(value).__name__}{hint}")
    if value.dtype.kind not in "biuf" or value.dtype.itemsize > 8:
        raise TypeError(f"save: cannot store {name}, which has dtype {value.dtype}")
    while name in arrays or name == "__metadata__":
        name += "_"
    refuse_masked(f"save: {name}", value)
    arrays[name] = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    return {"tensor" if isinstance(value, Tensor) else "array": name}


def _decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    match node:
        case list():
            return [_decode(item, arrays) for item in node]
        case {"tuple": list(items)}:
            return tuple(_decode(items, arrays))
        case {"dict": list(pairs)}:
            return {key: _decode(item, arrays) for key, item in pairs}
        case {"tensor": str(name)}:
            return adopt(arrays[name])
        case {"array": str(name)}:
            return arrays[name]
        case {"float": str(text)}:
            return float(text)
        case dict():
            raise ValueError(f"its tree has an unknown entry with the keys {list(node)}")
    return node


def _write_atomically(path: str, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    from gradsmith_runtime.toolchain.drafts import draft_folder

    target = Path(os.path.realpath(path))  # writes through a link, as `open` would
    try:
        target.parent.stat()  # a missing folder is an error, where draft_folder would make it
        with draft_folder(target.parent) as folder:
            draft = folder / "checkpoint"
            with open(draft, "xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                tensor_files.write(file, arrays, metadata)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
