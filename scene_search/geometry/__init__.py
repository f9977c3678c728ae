"""Cameras, lenses, up, pose spaces, and the worlds of other tools."""
