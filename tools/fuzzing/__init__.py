"""Hostile files and graphs, for `tools/fuzz.py` and the test suite."""
