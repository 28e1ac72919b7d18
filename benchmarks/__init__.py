"""Benchmarks against peer implementations. Run `python -m benchmarks`."""
