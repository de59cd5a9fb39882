"""NVIDIA's driver, through its bindings."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gradsmith_runtime.errors import BuildError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.packages.package import Package
from gradsmith_runtime.toolchain.cuda import Unit, bindings, cubin_of

from .kernels import Prepared
from .stages import MOST_SHARED_BYTES

_LOWEST_VERSION = 12_010  # from which a kernel takes large arguments
_NO_DRIVER = "CUDA kernels need an NVIDIA GPU, with a driver for CUDA 12.1 or newer. Install one"
_TOO_NEW = (
    "The driver may be for an older CUDA than the NVRTC that compiled it. Upgrade the driver, or "
    "install cuda-bindings and NVRTC of its major version and generate again."
)


def _checked(returned: Sequence[Any]) -> Any:
    status, *results = returned
    if status:
        raise RuntimeError(f"the CUDA driver gave {status.name}")
    return results[0] if results else None


@functools.cache
def _api() -> Any:
    api = bindings("driver")
    try:
        _checked(api.cuInit(0))
        version = _checked(api.cuDriverGetVersion())
    except (RuntimeError, OSError) as error:
        raise BuildError(f"{_NO_DRIVER} ({str(error).splitlines()[0]}).") from None
    if version < _LOWEST_VERSION:
        raise BuildError(f"{_NO_DRIVER}.")
    return api


def _attribute(device: Any, name: str) -> int:
    api = _api()
    which = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_checked(api.cuDeviceGetAttribute(which, device)))


def _architecture_of(device: Any) -> str:
    major, minor = (_attribute(device, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    return f"sm_{major}{minor}"


def _devices() -> list[Any]:
    api = _api()
    return [_checked(api.cuDeviceGet(k)) for k in range(_checked(api.cuDeviceGetCount()))]


def architectures() -> list[str]:
    """Those of the GPUs that are present."""
    try:
        return list(dict.fromkeys(map(_architecture_of, _devices())))
    except BuildError as error:
        raise BuildError(
            f"{error} To build without a GPU, name an architecture such as sm_90."
        ) from None


class Driver:
    """What it loads belongs to no context, and so serves every GPU of its architecture."""

    def __init__(self, architecture: str) -> None:
        api, self.architecture = _api(), architecture
        self.launcher = int(_checked(api.cuGetProcAddress(b"cuLaunchKernel", _LOWEST_VERSION, 0)))
        self._devices = [x for x in _devices() if _architecture_of(x) == architecture]

    def load(self, unit: Unit, package: Package) -> Callable[[str], int]:
        api, cubin = _api(), cubin_of(unit, self.architecture, package.folder)
        try:
            library = _checked(api.cuLibraryLoadData(cubin, [], [], 0, [], [], 0))
        except RuntimeError as error:
            raise BuildError(f"{unit.name}.cu does not load: {error}. {_TOO_NEW}") from None
        shared = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

        def handle_of(name: str) -> int:
            kernel = _checked(api.cuLibraryGetKernel(library, name.encode()))
            for device in self._devices:
                most = min(
                    _attribute(device, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"), MOST_SHARED_BYTES
                )
                _checked(api.cuKernelSetAttribute(shared, most, kernel, device))
            return int(kernel)

        return handle_of


_driver_for = functools.cache(Driver)


class Gpu:
    def __init__(self, number: int) -> None:
        self._device = _checked(_api().cuDeviceGet(number))
        self.driver = _driver_for(_architecture_of(self._device))

    @functools.cached_property
    def _context(self) -> Any:
        """The one that PyTorch and JAX use too."""
        return _checked(_api().cuDevicePrimaryCtxRetain(self._device))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """The default stream is that of the thread's context, which autograd's threads may lack."""
        _checked(_api().cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            _checked(_api().cuCtxPopCurrent())

    def run_on_copies(self, prepared: Prepared, buffers: Sequence[Array]) -> None:
        """For `gradsmith verify`. The buffers are contiguous, and are copied there and back."""
        api = _api()
        with self.current(), contextlib.ExitStack() as stack:
            copies = []
            for buffer in buffers:
                copies.append(_checked(api.cuMemAlloc(max(buffer.nbytes, 1))))
                stack.callback(api.cuMemFree, copies[-1])
                _checked(api.cuMemcpyHtoD(copies[-1], buffer.ctypes.data, buffer.nbytes))
            prepared.run([*map(int, copies)], 0)
            for buffer, copy in zip(buffers, copies, strict=True):
                _checked(api.cuMemcpyDtoH(buffer.ctypes.data, copy, buffer.nbytes))


gpu = functools.cache(Gpu)
