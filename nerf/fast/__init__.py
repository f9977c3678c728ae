"""The `fast` model: a sparse octree that Numba kernels train and render on the CPU."""
