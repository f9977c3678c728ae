"""What renderers, scorers and strategies promise, and what they exchange."""
