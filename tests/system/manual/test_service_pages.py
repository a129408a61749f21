"""The pages on the daemon, the command line and monitoring."""
