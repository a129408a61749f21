"""From a loader's arguments and samplers to the engine's settings."""
