"""Serves the loaders that other code builds: under install(), and in Accelerate."""
