"""The hand-written half of the standard ops: NumPy kernels, random numbers, NumPy's protocols."""
