"""`pytest --device`: each op that a test defines gives the results of its CUDA kernels."""

import collections

import gradsmith as gs
import gradsmith.defined
from gradsmith_bridges.cuda.driver import gpu
from gradsmith_bridges.cuda.emulator import emulator
from gradsmith_bridges.cuda.kernels import gpu_kernels
from gradsmith_cli.verify.devices import run_on_device
from gradsmith_runtime.packages.package import package_of

launches = collections.Counter()


def device_named(name):
    return gpu(0) if name == "cuda" else emulator()


class Substitute:
    """The C kernel still runs first, since only it raises errors."""

    def __init__(self, device, name, kernel):
        self.device, self.name, self.kernel, self.into = device, name, kernel, kernel.of_cpu.into

    def __call__(self, dtype, *arguments, **settings):
        made = self.kernel.of_cpu(dtype, *arguments, **settings)
        if not self.kernel.fits(dtype):
            return made
        found = run_on_device(self.device, self.kernel, dtype, *arguments, **settings)
        launches[self.name] += 1
        found = [None if x is None else x.copy("K") for x in found]
        return tuple(found) if isinstance(made, tuple) else found[0]


def substituting(name):
    """What takes the place of `gradsmith.defined.define`."""
    device, define = device_named(name), gradsmith.defined.define

    def define_with_cuda(files, skip, has_cuda):
        module = define(files, skip, True)
        package = package_of(module.ops)
        for name, kernel in {} if has_cuda else gpu_kernels(package).items():
            setattr(package.kernels, name, Substitute(device, name, kernel))
        return module

    return define_with_cuda


def check_substitution():
    ops = gs.define_ops("- {op: cube, args: (Tensor x), dtypes: [float64], formula: x ** 3}")
    assert ops.cube(2.0).item() == 8 and launches["cube_forward"] == 1
