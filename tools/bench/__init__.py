"""Benchmarks against other runtimes. `tools/benchmark.py` runs them."""
