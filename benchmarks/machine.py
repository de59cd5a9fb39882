"""The hardware and software that the figures come from."""

import os
import platform
import shlex
import subprocess
from importlib.metadata import version
from pathlib import Path

from .settings import PEER_PACKAGES, Settings


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def describe(settings: Settings) -> str:
    packages = dict.fromkeys(["numpy", *map(PEER_PACKAGES.__getitem__, settings.peers)])
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    system = f"{platform.system()} {platform.machine()}"
    pinning = "pinned to as many CPUs" if hasattr(os, "sched_setaffinity") else "not pinned"
    return (
        f"- Hardware: {_processor()}, {os.cpu_count()} CPUs, {system}\n"
        f"- Versions: Python {platform.python_version()}, {versions}\n"
        f"- C compiler: {_compiler()}\n"
        f"- Threads: {settings.threads} for each framework, {pinning}\n"
        # Threads that spin while they wait can be a hundred times slower on a busy machine.
        f"- Load average before the run: {os.getloadavg()[0]:.2f}"
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or "unknown processor"


def _compiler() -> str:
    command = [*shlex.split(os.environ.get("CC") or "cc"), "--version"]
    try:
        return subprocess.check_output(command, text=True).partition("\n")[0]
    except (OSError, subprocess.CalledProcessError):
        return "none found"
