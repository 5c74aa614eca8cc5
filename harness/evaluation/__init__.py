"""Scores for a run's checkpoints, the worker that computes them, and the report."""
