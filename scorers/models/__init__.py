"""Pretrained networks, each loaded once and shared by the scorers that use it."""
