"""How ops and the engine reach the profiler and detect_anomaly, which are the API's."""

import time
from types import SimpleNamespace

clock = time.perf_counter_ns
# Not empty while either is on, in any thread.
watchers: list[object] = []
# The functions of `gradsmith.observing`, which are called only while there are watchers.
observer = SimpleNamespace()
