"""The datasets that the daemon reads."""
