"""Scorers that compare a view with a target picture or depth map."""
