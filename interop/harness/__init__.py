"""Runs the real binary, for the interop tests and the benchmark. Standard library only."""
