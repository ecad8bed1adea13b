"""Benchmarks. They print figures, and are no tests."""
