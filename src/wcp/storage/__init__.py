"""Atomic writing, the files of a run, and the cache."""
