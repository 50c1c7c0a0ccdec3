"""Measures the release binary beside three baselines. docs/performance.md has the method."""
