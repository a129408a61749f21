"""Runs the user's Python code on torch's workers, in the engine's order."""
