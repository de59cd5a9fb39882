"""gradsmith beside PyTorch and JAX. Run `python -m benchmarks --help` from the repository root."""
