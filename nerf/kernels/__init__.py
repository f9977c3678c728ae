"""What the Numba kernels share. This is the lowest layer: it imports nothing else from `nerf`."""
