"""DataLoader, and what watches over its use."""
