"""The profiler. `recorder` runs beside the ops; all the rest runs afterwards."""
