"""Matrix products on our threads, with NumPy's OpenBLAS held to one; see csrc/matmul.c."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from gradsmith_runtime.launch.native import Array, core


def _find_thread_controls() -> tuple[int, int, bool]:
    """The addresses of the functions that get and set its thread count, or zeros for another
    BLAS; and whether that count belongs to the calling thread rather than to the process."""
    import ctypes

    import threadpoolctl

    def address(library: ctypes.CDLL, name: str) -> int:
        return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0

    numpy = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    loaded = threadpoolctl.ThreadpoolController().select(internal_api="openblas")
    for controller in loaded.lib_controllers:
        library = controller.dynlib
        for getter in controller.check_symbols:
            # SciPy, for one, loads an OpenBLAS of its own.
            if not address(numpy, getter) or address(numpy, getter) != address(library, getter):
                continue
            if controller.threading_layer == "pthreads":
                setter = getter.replace("_get_", "_set_")
                return address(library, getter), address(library, setter), False
            if controller.threading_layer == "openmp":
                getter, setter = "omp_get_max_threads", "omp_set_num_threads"
                return address(library, getter), address(library, setter), True
    # A build without threads may have no locks either, so ours must stay out of it too.
    return 0, 0, False


# The search takes milliseconds, so it waits for the first large product.
core.set_blas_finder(_find_thread_controls)
# numpy.matmul, but on the kernels' threads and into reused memory.
threaded_matmul: Callable[[Array, Array], Array] = core.matmul
