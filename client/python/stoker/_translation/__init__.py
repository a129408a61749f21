"""Turns torch's and torchvision's datasets into what the daemon can run."""
