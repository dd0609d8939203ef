"""Simulate, fit and compare many times over: the runner, its workers, and chapter 4's studies."""

from scripts.replicates.runner import repeat, run, streams

__all__ = ["repeat", "run", "streams"]
