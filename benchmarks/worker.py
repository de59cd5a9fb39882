"""The process of one framework. It calls the functions that `processes.Worker` sends it."""

import os
import sys
import time
import traceback
from multiprocessing.connection import Connection

from .machine import usable_cpus


def serve(connection: Connection, threads: int) -> None:
    # XLA has no thread setting: it sizes its pool by the affinity. The rest get the same CPUs.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, usable_cpus()[:threads])
    _settle_allocator()
    reply: tuple[object, str | None]
    while True:
        try:
            function = connection.recv()
        except EOFError:
            return
        try:
            reply = function(), None
        except Exception:
            reply = None, traceback.format_exc()
        _wait_until_idle()
        connection.send(reply)
        del function, reply


def _settle_allocator() -> None:
    """glibc maps big blocks afresh until it has seen a bigger one freed, up to 32 MiB.

    Without this, a peer's page faults would depend on which cases had run before.
    """
    bytes(31 << 20)


def _wait_until_idle() -> None:
    """Thread pools spin for a while after their last job, which would slow the next framework."""
    pause = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
