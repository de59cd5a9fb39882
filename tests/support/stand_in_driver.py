"""A libcuda for NVIDIA's real bindings, which notes each call and gives kernels to the emulator.

It has no function that waits for a stream, so a call of one is an error.
"""

import contextlib
import ctypes
import functools
import os
import subprocess
import tempfile
import threading
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

import pytest

from gradsmith_bridges.cuda.emulator import emulator
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.toolchain.cuda import units_of

SOURCE = """
int (*gs_find)(const char *, void **, int, long, int *);
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *status) {
    return gs_find(name, found, version, flags, status);
}
"""
LAUNCH = (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p)
OUT, NUMBER = POINTER(c_uint64), POINTER(c_int)
SIGNATURES = {
    "cuGetProcAddress": (c_char_p, OUT, c_int, c_uint64, NUMBER),
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (NUMBER,),
    "cuDeviceGetCount": (NUMBER,),
    "cuDeviceGet": (NUMBER, c_int),
    "cuDeviceGetAttribute": (NUMBER, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (OUT, c_int),
    "cuCtxPushCurrent": (c_uint64,),
    "cuCtxPopCurrent": (OUT,),
    "cuLibraryLoadData": (OUT, c_void_p, c_void_p, c_void_p, c_uint, c_void_p, c_void_p, c_uint),
    "cuLibraryGetKernel": (OUT, c_uint64, c_char_p),
    "cuKernelSetAttribute": (c_int, c_int, c_uint64, c_int),
    "cuLaunchKernel": LAUNCH,
    "cuMemAlloc": (OUT, c_size_t),
    "cuMemFree": (c_uint64,),
    "cuMemcpyHtoD": (c_void_p, c_void_p, c_size_t),
    "cuMemcpyDtoH": (c_void_p, c_void_p, c_size_t),
}
# The major and minor compute capability, and the most shared memory, of two H100s.
ATTRIBUTES = {75: 9, 76: 0, 97: 227 << 10}
FIRST_CONTEXT, NOT_FOUND = 0xC0, 500


class Launch(NamedTuple):
    kernel: str
    stream: int
    device: int | None  # whose context is current


class StandIn(threading.local):
    """Each thread has its own stack of contexts."""

    calls, launches, packages, libraries, names, memory = [], [], [], [], {}, {}

    def __init__(self):
        self.contexts = []

    def serve(self, module):
        self.packages.append(package_of(getattr(module, "ops", module)))
        return self.packages[-1]

    def cuGetProcAddress(self, name, found, version, flags, status):  # noqa: N802
        found[0] = ctypes.cast(_callbacks().get(name.decode()), c_void_p).value or 0
        if status:
            status[0] = not found[0]

    def cuLibraryLoadData(self, library, code, *_):  # noqa: N802
        cache = Path(os.environ["GRADSMITH_CACHE"])
        for package in self.packages:
            read = lambda path, folder=package.folder: (folder / path).read_bytes()  # noqa: E731
            for unit in units_of(package.manifest, read):
                for folder in (package.folder / "_build", *cache.iterdir()):
                    if (path := folder / unit.cubin_name("sm_90")).exists():
                        cubin = path.read_bytes()
                        if all(ctypes.string_at(code, n) == cubin[:n] for n in (64, len(cubin))):
                            self.libraries.append((cubin, emulator().load(unit, package)))
                            library[0] = len(self.libraries)
                            return 0
        return NOT_FOUND

    def cuLibraryGetKernel(self, kernel, library, name):  # noqa: N802
        cubin, handle_of = self.libraries[library - 1]
        if b".text." + name + b"\0" not in cubin:
            return NOT_FOUND
        kernel[0] = handle_of(name.decode())
        self.names[kernel[0]] = name.decode()

    def cuLaunchKernel(self, *given):  # noqa: N802
        device = self.contexts[-1] - FIRST_CONTEXT if self.contexts else None
        self.launches.append(Launch(self.names[given[0]], given[8] or 0, device))
        return CFUNCTYPE(c_int, *LAUNCH)(emulator().launcher)(*given)

    def answer(self, name, *given):
        self.calls.append(name)
        match name, *given:
            case ("cuInit", _) | ("cuKernelSetAttribute", 8, *_):
                pass
            case "cuDriverGetVersion", version:
                version[0] = 12_080
            case "cuDeviceGetCount", count:
                count[0] = 2
            case "cuDeviceGet", device, number:
                device[0] = number
            case "cuDeviceGetAttribute", value, which, _:
                value[0] = ATTRIBUTES[which]
            case "cuDevicePrimaryCtxRetain", context, device:
                context[0] = FIRST_CONTEXT + device
            case "cuCtxPushCurrent", context:
                self.contexts.append(context)
            case "cuCtxPopCurrent", _:
                self.contexts.pop()
            case "cuMemAlloc", address, size:
                buffer = ctypes.create_string_buffer(size)
                address[0] = ctypes.addressof(buffer)
                self.memory[address[0]] = buffer
            case "cuMemFree", address:
                del self.memory[address]
            case "cuMemcpyHtoD" | "cuMemcpyDtoH", to, source, size:
                ctypes.memmove(to, source, size)
            case _:
                return getattr(self, name)(*given) or 0
        return 0


_stand_in = StandIn()


@functools.cache
def _callbacks():
    return {
        name: CFUNCTYPE(c_int, *types)(functools.partial(_stand_in.answer, name))
        for name, types in SIGNATURES.items()
    }


def has_driver():
    with contextlib.suppress(OSError):
        return not hasattr(ctypes.CDLL("libcuda.so.1"), "gs_find")
    return False


@functools.cache
def stand_in():
    if has_driver():
        pytest.skip("a real driver is installed")
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", "lib.so"]
        subprocess.run(command, cwd=folder, input=SOURCE.encode(), check=True)
        library = ctypes.CDLL(f"{folder}/lib.so")
    address = ctypes.cast(_callbacks()["cuGetProcAddress"], c_void_p)
    c_void_p.in_dll(library, "gs_find").value = address.value
    return _stand_in
