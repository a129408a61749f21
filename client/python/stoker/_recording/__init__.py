"""Notes what the user's code does to images, so that the daemon can do it."""
