"""The one flag that ops and the engine test for the profiler and for detect_anomaly."""

# Not empty while either is on, in any thread.
watchers: list[object] = []
